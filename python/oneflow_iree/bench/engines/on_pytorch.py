"""PyTorch's engines, at their best ordinary settings. It runs in the reference environment."""

from __future__ import annotations

import copy
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import torch
from torch._inductor import config as inductor_config

from oneflow_iree.bench.engines.job import Job, Loaded
from oneflow_iree.bench.engines.pytorch_models import in_pytorch
from oneflow_iree.bench.timing import alternate, seconds_of
from oneflow_iree.ir.types import Array

_TRIAL_ROUNDS = 4
_CHANNELS_LAST = "channels-last"


def choose_layout(job: Job) -> dict[str, float]:
    """A model of images runs channels-last if that is quicker."""
    if any(array.ndim == 4 for array in job.arrays("inputs")):
        module, inputs = _opened(job)
        # A `view` may fail on a tensor that is no longer contiguous.
        with suppress(RuntimeError):
            calls = _on_arrays(module, inputs), _channels_last(copy.deepcopy(module), inputs)
            plain, moved = alternate([partial(seconds_of, x) for x in calls], _TRIAL_ROUNDS)
            if min(moved) < min(plain):
                job.file(_CHANNELS_LAST).touch()
    return {}


def eager(job: Job) -> Loaded:
    if job.file(_CHANNELS_LAST).exists():
        return Loaded(_channels_last(*_opened(job)), f"{torch.__version__} ({_CHANNELS_LAST})")
    return Loaded(_on_arrays(*_opened(job)), torch.__version__)


def compiled(job: Job) -> Loaded:
    module, inputs = _opened(job)
    # Freezing treats the weights as constants, as we and ONNX Runtime do.
    # As an option of `compile` it would come too late, after the tracing.
    inductor_config.freezing = True
    call = _on_arrays(torch.compile(module), inputs)
    return Loaded(call, torch.__version__, seconds_of(call))


def export(job: Job) -> dict[str, float]:
    module, inputs = _opened(job)
    start = time.perf_counter()
    with torch.no_grad():
        torch.onnx.export(module, tuple(map(torch.from_numpy, inputs)), job.file("model.onnx"))
    return {"compile_seconds": time.perf_counter() - start}


def _opened(job: Job) -> tuple[Any, list[Array]]:
    torch.set_num_threads(job.threads)
    return in_pytorch(job), job.arrays("inputs")


def _channels_last(module: Any, inputs: Sequence[Array]) -> Callable[[], list[Array]]:
    return _on_arrays(module.to(memory_format=torch.channels_last), inputs, channels_last=True)


def _on_arrays(
    module: Any, inputs: Sequence[Array], *, channels_last: bool = False
) -> Callable[[], list[Array]]:
    def tensor(array: Array) -> Any:
        is_moved = channels_last and array.ndim == 4
        shared = torch.from_numpy(array)
        return shared.contiguous(memory_format=torch.channels_last) if is_moved else shared

    def call() -> list[Array]:
        with torch.inference_mode():
            return [result.numpy() for result in module(*map(tensor, inputs))]

    return call
