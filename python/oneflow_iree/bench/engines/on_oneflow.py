"""Opens the model in OneFlow, gives its inputs and weights to the other engines, and runs it."""

from __future__ import annotations

import importlib.util
import random
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from safetensors.numpy import save_file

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


def describe(job: Job) -> dict[str, Any]:
    model = open_model(job)
    job.save_arrays("inputs", model.inputs)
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
    flow, function = _in_oneflow(job)
    call = _on_arrays(function, inputs := job.arrays("inputs"))
    first = [x.copy() for x in call()]
    if any(x.tobytes() != y.tobytes() for x, y in zip(inputs, job.arrays("inputs"), strict=True)):
        raise Error(CHANGES_INPUTS)
    return Loaded(call, flow.__version__, first_outputs=first)


def graph(job: Job) -> Loaded:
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
