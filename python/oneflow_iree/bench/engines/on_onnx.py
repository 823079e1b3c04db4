"""ONNX Runtime, on PyTorch's export of the model. It runs in the reference environment."""

from __future__ import annotations

import time
from functools import partial

import onnxruntime

from oneflow_iree.bench.engines.worker import Job, Loaded


def load(job: Job) -> Loaded:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = job.threads
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_ALL
    start = time.perf_counter()
    session = onnxruntime.InferenceSession(
        job.file("model.onnx"), options, providers=["CPUExecutionProvider"]
    )
    seconds = time.perf_counter() - start
    names = [each.name for each in session.get_inputs()]
    feed = dict(zip(names, job.arrays("inputs"), strict=True))
    return Loaded(partial(session.run, None, feed), onnxruntime.__version__, seconds)
