"""ONNX Runtime, on PyTorch's export of the model. It runs in the reference environment."""

from __future__ import annotations

import time
from collections.abc import Iterable, Sequence
from functools import partial
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

import onnxruntime

from oneflow_iree.bench.engines.worker import Job, Loaded
from oneflow_iree.bench.timing import seconds_of

if TYPE_CHECKING:
    from oneflow_iree.ir.types import Array

_FLOAT, _INT8 = "model.onnx", "int8.onnx"


def build(job: Job) -> dict[str, float]:
    from oneflow_iree.bench.engines.on_pytorch import export  # `load` must not hold PyTorch.

    _, seconds = export(job)
    return {"compile_seconds": seconds + (seconds_of(partial(quantize, job)) if job.int8 else 0)}


def quantize(job: Job, batches: Iterable[Sequence[Array]] = ()) -> None:
    """As its manual advises: a model with convolutions statically, and any other dynamically."""
    import onnx
    from onnxruntime import quantization

    prepared = job.file("prepared.onnx")
    # Its optimiser loses the weights that lie beside a file, and a session runs that anyway.
    steps = {"skip_optimization": True, "skip_symbolic_shape": True}
    quantization.quant_pre_process(job.file(_FLOAT), prepared, **steps)
    graph = onnx.load(prepared, load_external_data=False).graph
    if all(node.op_type != "Conv" for node in graph.node):
        quantization.quantize_dynamic(prepared, job.file(_INT8), per_channel=True)
        return
    names = [each.name for each in graph.input]
    feeds = (dict(zip(names, x, strict=True)) for x in batches or [job.arrays("inputs")])
    reader = SimpleNamespace(get_next=partial(next, feeds, None))
    unsigned = quantization.QuantType.QUInt8
    quantization.quantize_static(
        prepared, job.file(_INT8), reader, per_channel=True, activation_type=unsigned
    )


def session_of(job: Job) -> Any:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = job.threads
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_ALL
    file = job.file(_INT8 if job.int8 else _FLOAT)
    return onnxruntime.InferenceSession(file, options, providers=["CPUExecutionProvider"])


def load(job: Job) -> Loaded:
    start = time.perf_counter()
    session = session_of(job)
    seconds = time.perf_counter() - start
    names = [each.name for each in session.get_inputs()]
    feed = dict(zip(names, job.arrays("inputs"), strict=True))
    return Loaded(partial(session.run, None, feed), onnxruntime.__version__, seconds)
