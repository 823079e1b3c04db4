"""PyTorch's engines, at their best ordinary settings. It runs in the reference environment."""

from __future__ import annotations

import copy
import time
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch

from oneflow_iree.bench.engines.job import Job, Loaded
from oneflow_iree.bench.engines.pytorch_models import in_pytorch
from oneflow_iree.bench.timing import alternate, seconds_of
from oneflow_iree.tensor_types import Array

_TRIAL_ROUNDS = 4


def eager(job: Job) -> Loaded:
    """A model of images runs channels-last if that is quicker."""
    module, inputs = _opened(job)
    calls = [_on_arrays(module, inputs)]
    if any(array.ndim == 4 for array in inputs):
        try:
            moved = copy.deepcopy(module).to(memory_format=torch.channels_last)
            (call := _on_arrays(moved, inputs, channels_last=True))()
            calls.append(call)
        except RuntimeError:  # Such as a `view` of a tensor that is no longer contiguous.
            pass
    trials = alternate(
        [partial(seconds_of, call) for call in calls], _TRIAL_ROUNDS * (len(calls) > 1)
    )
    best = min(range(len(calls)), key=lambda index: min(trials[index], default=0))
    return Loaded(calls[best], f"{torch.__version__}{' (channels-last)' * best}")


def compiled(job: Job) -> Loaded:
    module, inputs = _opened(job)
    # Freezing treats the weights as constants, as we and ONNX Runtime do.
    call = _on_arrays(torch.compile(module, options={"freezing": True}), inputs)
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
