"""OpenVINO, on PyTorch's export of the model. It runs in the reference environment."""

from __future__ import annotations

import time
from pathlib import Path

import openvino

from oneflow_iree.bench.engines.worker import Job, Loaded


def build(job: Job) -> dict[str, float]:
    from oneflow_iree.bench.engines.on_pytorch import export  # `load` must not hold PyTorch.

    file, seconds = export(job)
    start = time.perf_counter()
    model = openvino.convert_model(file)
    if job.int8:
        import nncf

        kind = nncf.ModelType.TRANSFORMER if job.file("repository").exists() else None
        feed = {x.any_name: y for x, y in zip(model.inputs, job.arrays("inputs"), strict=True)}
        model = nncf.quantize(model, nncf.Dataset([feed]), subset_size=1, model_type=kind)
    openvino.save_model(model, _file(job), compress_to_fp16=False)
    return {"compile_seconds": seconds + time.perf_counter() - start}


def load(job: Job) -> Loaded:
    settings = {
        "PERFORMANCE_HINT": "LATENCY",
        "INFERENCE_NUM_THREADS": job.threads,
        "INFERENCE_PRECISION_HINT": "f32",  # Its default is bfloat16, on a processor that has it.
    }
    start = time.perf_counter()
    request = openvino.compile_model(_file(job), "CPU", settings).create_infer_request()
    seconds, inputs = time.perf_counter() - start, job.arrays("inputs")
    version = openvino.__version__.partition("-")[0]
    return Loaded(lambda: request.infer(inputs, share_inputs=True).to_tuple(), version, seconds)


def _file(job: Job) -> Path:
    return job.file("int8.xml" if job.int8 else "model.xml")
