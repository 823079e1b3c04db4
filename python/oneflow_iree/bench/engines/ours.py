"""This project as an engine: one process compiles a bundle, and another loads and calls it."""

from __future__ import annotations

import time
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from importlib import metadata
from pathlib import Path
from typing import Any

from oneflow_iree import compiler
from oneflow_iree.backend.iree import cache
from oneflow_iree.bench.arithmetic import flops_by_source
from oneflow_iree.bench.engines.on_oneflow import open_model
from oneflow_iree.bench.engines.worker import Job, Loaded
from oneflow_iree.bench.module_timer import module_timer, save_call
from oneflow_iree.compiler import driver
from oneflow_iree.compiler.dynamic import static_program
from oneflow_iree.compiler.quantization import quantize
from oneflow_iree.compiler.specialization import Specialization, watching_calls
from oneflow_iree.ir.types import Array
from oneflow_iree.models.resolve import Model
from oneflow_iree.runtime.devices import find_device
from oneflow_iree.support.errors import Error
from oneflow_iree.toolchain import find_toolchain


def build(job: Job) -> dict[str, float | None]:
    model, seconds = open_model(job), None
    if isinstance(compiled := model.program, compiler.CompiledModel):
        if job.dynamic or job.disable or job.int8 or not job.optimize:
            raise Error("a bundle is already compiled: give the compiler's options to `compile`")
    else:
        start = time.perf_counter()
        with cache.bypassed("modules"):
            compiled = _compile(model, job)
        seconds = time.perf_counter() - start
    compiled.save(_bundle(job))
    called = _specialization_for(compiled, model.inputs)
    # Before the passes for a target, so that the count is the model's and not our algorithm's.
    program = static_program(called.portable, model.inputs)
    flops = sum(flops_by_source(program).values())
    return {"compile_seconds": seconds, "flops": flops}


def _compile(model: Model, job: Job) -> compiler.CompiledModel:
    options: dict[str, Any] = {
        "dynamic": model.usual_axes if job.dynamic else None,
        "disable": job.disable,
        "toolchain": job.toolchain,
        "device": job.device,
    }
    if job.int8:
        return quantize(model.program, [tuple(model.inputs)], **options)
    inputs = model.inputs if model.runs_eagerly else ()
    return compiler.compile(model.program, *inputs, optimize=job.optimize, **options)


def _bundle(job: Job) -> Path:
    return job.file("int8.ofi" if job.int8 else "model.ofi")


def build_float(job: Job) -> dict[str, float | None]:
    return build(replace(job, int8=False))


def load_float(job: Job) -> Loaded:
    return load(replace(job, int8=False))


def load(job: Job) -> Loaded:
    toolchain, inputs = find_toolchain(job.toolchain), job.arrays("inputs")
    model = compiler.load(
        _bundle(job), toolchain=toolchain, device=job.device, threads=job.our_threads
    )
    version = f"{metadata.version('oneflow-iree')} (IREE {toolchain.version})"
    connection = find_device(job.device).connection(toolchain)
    if connection.driver_in_process:
        return Loaded(partial(model.call_flat, inputs), version)
    called, folder = _specialization_for(model, inputs), _bundle(job).with_suffix(".call")
    program = driver.tune(called.portable, called.config)
    save_call(folder, program.name, driver.lower([program], called.config).parameters, inputs)
    timer = module_timer(called.binary.module, folder, connection, job.our_threads)
    return Loaded(partial(model.call_flat, inputs), version, timer=timer)


def _specialization_for(model: compiler.CompiledModel, inputs: Sequence[Array]) -> Specialization:
    seen: list[Specialization] = []
    with watching_calls(lambda called, _: seen.append(called)):
        model.call_flat(inputs)
    return seen[0]
