"""PyTorch's engines, at their best ordinary settings. It runs in the reference environment."""

from __future__ import annotations

import copy
import importlib
import inspect
import runpy
import sys
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from types import FunctionType, ModuleType
from typing import TYPE_CHECKING, Any

import torch
from safetensors.torch import load_file
from torch._inductor import config as inductor_config

from oneflow_iree.bench.engines import training
from oneflow_iree.bench.engines.worker import Job, Loaded
from oneflow_iree.bench.timing import alternate, seconds_of
from oneflow_iree.models.repositories import Repository
from oneflow_iree.models.torch_alias import alias_oneflow_to_torch
from oneflow_iree.support.errors import Error
from oneflow_iree.support.trees import flatten

if TYPE_CHECKING:
    from oneflow_iree.ir.types import Array

_TRIAL_ROUNDS, _TRIAL_STEPS = 4, 2
_CHANNELS_LAST = "channels-last"

_LATER_TRANSFORMER_INPUTS = (
    *("attention_mask", "token_type_ids"),
    *("decoder_input_ids", "decoder_attention_mask"),
)
_TRANSFORMER_OUTPUTS = ("start_logits", "end_logits", "logits", "last_hidden_state")


def choose_layout(job: Job) -> dict[str, float]:
    """A model of images runs channels-last if that is quicker."""
    if any(array.ndim == 4 for array in job.arrays("inputs")):
        module, inputs = _opened(job)
        rounds = _TRIAL_STEPS if job.optimizer else _TRIAL_ROUNDS
        # A `view` may fail on a tensor that is no longer contiguous.
        with suppress(RuntimeError):
            calls = [_caller(job, copy.deepcopy(module), inputs, x) for x in (False, True)]
            plain, moved = alternate([partial(seconds_of, x) for x in calls], rounds)
            if min(moved) < min(plain):
                job.file(_CHANNELS_LAST).touch()
    return {}


def eager(job: Job) -> Loaded:
    is_moved = job.file(_CHANNELS_LAST).exists()
    call = _caller(job, *_opened(job), is_moved)
    first = training.first_losses(call)[0] if job.optimizer else None
    return Loaded(call, _version(is_moved), first_outputs=first)


def compiled(job: Job) -> Loaded:
    module, inputs = _opened(job)
    if job.optimizer:
        is_moved = job.file(_CHANNELS_LAST).exists()  # As eager's trial has found, if it ran.
        call = _training(module, inputs, job.optimizer, is_moved, torch.compile)
        first, seconds = training.first_losses(call)
        return Loaded(call, _version(is_moved), seconds, first_outputs=first)
    # Freezing treats the weights as constants, as we and ONNX Runtime do.
    # As an option of `compile` it would come too late, after the tracing.
    inductor_config.freezing = True
    call = _on_arrays(torch.compile(module), inputs)
    return Loaded(call, torch.__version__, seconds_of(call))


def _version(channels_last: bool) -> str:
    return f"{torch.__version__}{f' ({_CHANNELS_LAST})' * channels_last}"


def export(job: Job) -> tuple[Path, float]:
    """The model in ONNX, and the seconds that this took. The engines that read it share it."""
    file, seconds = job.file("model.onnx"), job.file("export-seconds")
    if not seconds.exists():
        module, inputs = _opened(job)
        start = time.perf_counter()
        with torch.no_grad():
            torch.onnx.export(module, tuple(map(torch.from_numpy, inputs)), file)
        seconds.write_text(str(time.perf_counter() - start))
    return file, float(seconds.read_text())


def _opened(job: Job) -> tuple[Any, list[Array]]:
    torch.set_num_threads(job.threads)
    return _in_pytorch(job), job.arrays("inputs")


def _caller(
    job: Job, module: Any, inputs: Sequence[Array], channels_last: bool
) -> Callable[[], list[Array]]:
    if job.optimizer:
        return _training(module, inputs, job.optimizer, channels_last)
    return _on_arrays(_laid_out(module, channels_last), inputs, channels_last)


def _laid_out(module: Any, channels_last: bool) -> Any:
    return module.to(memory_format=torch.channels_last) if channels_last else module


def _tensors(inputs: Sequence[Array], channels_last: bool) -> list[Any]:
    return [
        x.contiguous(memory_format=torch.channels_last) if channels_last and x.ndim == 4 else x
        for x in map(torch.from_numpy, inputs)
    ]


def _on_arrays(
    module: Any, inputs: Sequence[Array], channels_last: bool = False
) -> Callable[[], list[Array]]:
    def call() -> list[Array]:
        with torch.inference_mode():
            return [result.numpy() for result in module(*_tensors(inputs, channels_last))]

    return call


def _training(
    module: Any,
    inputs: Sequence[Array],
    optimizer: str,
    channels_last: bool,
    compiler: Callable[[Any], Any] = lambda function: function,
) -> Callable[[], list[Array]]:
    module = training.in_training(_laid_out(module, channels_last))
    loss = compiler(lambda *x: training.loss_of(torch, module(*x[:-1])[0], x[-1]))
    return training.stepping(
        training.optimizer_of(torch, module, optimizer, fused=True),
        lambda: loss(*_tensors(inputs, channels_last)),
    )


class _Flat(torch.nn.Module):
    """Gives a tuple of tensors, as ONNX does."""

    def __init__(self, program: Any) -> None:
        super().__init__()
        self.program = program

    def forward(self, *inputs: Any) -> tuple[Any, ...]:
        results = self.program(*inputs)
        if torch.is_tensor(results):
            return (results,)
        return tuple(flatten(results, torch.is_tensor)[0])


class _Transformer(_Flat):
    def forward(self, *inputs: Any) -> tuple[Any, ...]:
        names = (self.program.main_input_name, *_LATER_TRANSFORMER_INPUTS)
        results = self.program(**dict(zip(names, inputs, strict=False)))
        return tuple(results[name] for name in _TRANSFORMER_OUTPUTS if name in results)


def _in_pytorch(job: Job) -> Any:
    """A transformer is the one that `transformers` builds. Any other model is its own OneFlow
    source, run with `import oneflow` giving PyTorch, and has OneFlow's weights."""
    if job.file("repository").exists():
        if job.weights:
            raise Error("transformers builds the model with its repository's weights only")
        return _Transformer(_transformer(job.file("repository").read_text())).eval()
    alias_oneflow_to_torch()
    _find_flowvision(job.file("flowvision"))
    file, _, name = job.model.rpartition(":")
    program = _flowvision_model(name) if file == "flowvision" else _users_program(Path(file), name)
    if isinstance(program, torch.nn.Module):
        missing = program.load_state_dict(load_file(job.file("weights")), strict=False).missing_keys
        if missing := [key for key in missing if not key.endswith("num_batches_tracked")]:
            raise Error(f"in PyTorch the model has a weight that OneFlow's lacks: {missing[0]}")
    return _Flat(program).eval()


def _transformer(source: str) -> Any:
    import transformers

    repository = Repository.named(source)
    location, revision = repository.location, repository.revision
    config = transformers.AutoConfig.from_pretrained(location, revision=revision)
    names = ["AutoModelForMaskedLM"] if repository.head else config.architectures or ["AutoModel"]
    architecture = names[0]
    model = getattr(transformers, architecture).from_pretrained(
        location, revision=revision, dtype=torch.float32
    )
    model.config.use_cache = False
    has_head = repository.head or architecture.endswith(
        ("Classification", "QuestionAnswering", "CausalLM", "LMHeadModel")
    )
    return model if has_head else model.base_model


def _find_flowvision(folder: Path) -> None:
    """Without its `__init__`, which imports data loaders that need more of OneFlow."""
    if folder.exists():
        package = sys.modules["flowvision"] = ModuleType("flowvision")
        package.__path__ = [str(folder.resolve())]


def _flowvision_model(name: str) -> Any:
    factories = importlib.import_module("flowvision.models").ModelCreator._model_entrypoints
    has_backbone = "pretrained_backbone" in inspect.signature(factories[name]).parameters
    return factories[name](
        pretrained=False, **{"pretrained_backbone": False} if has_backbone else {}
    )


def _users_program(path: Path, name: str) -> Any:
    sys.path.insert(0, str(path.absolute().parent))
    sys.argv = [str(path)]
    program = runpy.run_path(str(path), run_name=path.stem)[name]
    while _is_factory(program):
        program = program()
    return program


def _is_factory(program: Any) -> bool:
    if not isinstance(program, FunctionType | partial):
        return inspect.isclass(program)
    parameters = inspect.signature(program).parameters.values()
    return all(x.default is not x.empty or x.kind is x.VAR_KEYWORD for x in parameters)
