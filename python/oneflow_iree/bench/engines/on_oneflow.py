"""Opens the model in OneFlow, gives its inputs and weights to the other engines, and runs it."""

from __future__ import annotations

import importlib.util
import random
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from safetensors.numpy import save_file

from oneflow_iree.bench.engines import training
from oneflow_iree.bench.engines.worker import Job, Loaded
from oneflow_iree.bench.timing import seconds_of
from oneflow_iree.frontend import EagerProgram, import_oneflow, is_tensor, to_array
from oneflow_iree.ir.types import Array, TensorType
from oneflow_iree.models.repositories import Repository
from oneflow_iree.models.resolve import Model, is_transformer, resolve
from oneflow_iree.support.errors import Error
from oneflow_iree.support.trees import flatten

CHANGES_INPUTS = "the program changes its inputs, so no two calls would do the same work"


def open_model(job: Job) -> Model:
    if ".py:" in job.model.lower():  # So that random weights are the same in each process.
        import_oneflow().manual_seed(job.seed)
        np.random.seed(job.seed)  # noqa: NPY002
        random.seed(job.seed)
    shared: dict[str, Any] = {"weights": job.weights, "seed": job.seed, "toolchain": job.toolchain}
    return resolve(job.model, job.input_specs, device=job.device, threads=job.threads, **shared)


def training_model(job: Job) -> Model:
    """An nn.Graph that trains the job's model. Its last input is the labels."""
    flow, model = import_oneflow(), open_model(job)
    module, inputs = training.in_training(model.program), tuple(job.arrays("inputs"))
    assert job.optimizer
    optimizer = training.optimizer_of(flow, module, job.optimizer)

    class Training(flow.nn.Graph):  # type: ignore[name-defined,misc]
        def __init__(self) -> None:
            super().__init__()
            self.model = module
            self.add_optimizer(optimizer)

        def build(self, *inputs: Any) -> Any:
            (loss := _loss(self.model, inputs)).backward()
            return loss

    axes = model.usual_axes
    of_labels = {axis: name for axis, name in axes.get(0, {}).items() if axis < inputs[-1].ndim}
    return replace(
        model, program=Training(), inputs=inputs, axes=axes | {len(inputs) - 1: of_labels}
    )


def _loss(module: Any, inputs: Sequence[Any]) -> Any:
    outputs, _ = flatten(module(*inputs[:-1]), is_tensor)
    return training.loss_of(import_oneflow(), outputs[0], inputs[-1])


def _labels(model: Model, seed: int) -> Array:
    flow = import_oneflow()
    if not (isinstance(model.program, flow.nn.Module) and [*model.program.parameters()]):
        raise Error("--train needs an nn.Module that has parameters")
    outputs = _on_arrays(model.program.eval(), [x.copy() for x in model.inputs])()
    if not (outputs and outputs[0].ndim and outputs[0].dtype.kind == "f"):
        raise Error("--train needs a model whose first output has a float score for each class")
    *shape, classes = outputs[0].shape
    return np.asarray(np.random.default_rng(seed).integers(classes, size=shape))


def describe(job: Job) -> dict[str, Any]:
    model = open_model(job)
    job.save_arrays(
        "inputs", [*model.inputs, *([_labels(model, job.seed)] if job.optimizer else ())]
    )
    if is_transformer(job.model):
        job.file("repository").write_text(Repository.named(job.model).name)
    elif model.runs_eagerly and isinstance(model.program, import_oneflow().nn.Module):
        state = model.program.state_dict().items()
        save_file({name: np.array(x.numpy(), order="C") for name, x in state}, job.file("weights"))
    if (flowvision := importlib.util.find_spec("flowvision")) and flowvision.origin:
        job.file("flowvision").symlink_to(Path(flowvision.origin).parent)
    first = model.inputs[0].shape if model.inputs else ()
    return {
        "inputs": ", ".join(str(TensorType.of(array)) for array in model.inputs),
        "batch": first[0] if first else 1,
        "runs_eagerly": model.runs_eagerly,
    }


def eager(job: Job) -> Loaded:
    if job.optimizer:
        return _training_eagerly(job, job.optimizer)
    flow, function = _in_oneflow(job)
    call = _on_arrays(function, inputs := job.arrays("inputs"))
    first = [x.copy() for x in call()]
    _check_unchanged(inputs, job)
    return Loaded(call, flow.__version__, first_outputs=first)


def _training_eagerly(job: Job, optimizer: str) -> Loaded:
    flow, module = import_oneflow(), training.in_training(open_model(job).program)
    flow.set_num_threads(job.threads)
    inputs = job.arrays("inputs")
    step = training.stepping(
        training.optimizer_of(flow, module, optimizer),
        lambda: _loss(module, [*map(flow.from_numpy, inputs)]),
    )

    def call() -> list[Array]:
        results = step()
        flow._oneflow_internal.eager.Sync()  # The loss is ready before the update is.
        return results

    first, _ = training.first_losses(call)
    _check_unchanged(inputs, job)
    return Loaded(call, flow.__version__, first_outputs=first)


def _check_unchanged(inputs: Sequence[Array], job: Job) -> None:
    if any(x.tobytes() != y.tobytes() for x, y in zip(inputs, job.arrays("inputs"), strict=True)):
        raise Error(CHANGES_INPUTS)


def _training_graph(job: Job) -> Loaded:
    flow, model = import_oneflow(), training_model(job)
    flow.set_num_threads(job.threads)

    def call() -> list[Array]:
        loss = model.program(*map(flow.from_numpy, model.inputs))
        flow._oneflow_internal.eager.Sync()
        return [to_array(loss)]

    first, seconds = training.first_losses(call)
    return Loaded(call, flow.__version__, seconds, first_outputs=first)


def graph(job: Job) -> Loaded:
    if job.optimizer:
        return _training_graph(job)
    flow, function = _in_oneflow(job)

    def initialize(self: Any) -> None:
        flow.nn.Graph.__init__(self)
        self.function = function

    members = {"__init__": initialize, "build": lambda self, *inputs: self.function(*inputs)}
    call = _on_arrays(type("Graph", (flow.nn.Graph,), members)(), job.arrays("inputs"))
    first: list[Array] = []
    seconds = seconds_of(lambda: first.extend(x.copy() for x in call()))
    return Loaded(call, flow.__version__, seconds, first_outputs=first)


def _in_oneflow(job: Job) -> tuple[Any, Callable[..., Any]]:
    model, flow = open_model(job), import_oneflow()
    flow.set_num_threads(job.threads)
    return flow, EagerProgram.of(model.program).function


def _on_arrays(function: Callable[..., Any], inputs: Sequence[Array]) -> Callable[[], list[Array]]:
    flow = import_oneflow()

    def call() -> list[Array]:
        with flow.no_grad():
            results, _ = flatten(function(*map(flow.from_numpy, inputs)), is_tensor)
        return list(map(to_array, results))

    return call
