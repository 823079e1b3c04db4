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
from oneflow_iree.bench.engines.on_oneflow import CHANGES_INPUTS, open_model, training_model
from oneflow_iree.bench.engines.training import first_losses
from oneflow_iree.bench.engines.worker import Job, Loaded
from oneflow_iree.bench.module_timer import module_timer, save_call
from oneflow_iree.compiler import driver
from oneflow_iree.compiler.dynamic import static_program
from oneflow_iree.compiler.quantization import quantize
from oneflow_iree.compiler.specialization import Specialization, watching_calls
from oneflow_iree.ir.types import Array
from oneflow_iree.models.resolve import Model
from oneflow_iree.runtime.devices import find_device
from oneflow_iree.runtime.plain_calls import passed
from oneflow_iree.support.errors import Error
from oneflow_iree.toolchain import find_toolchain


def build(job: Job) -> dict[str, float | None]:
    model, seconds = training_model(job) if job.optimizer else open_model(job), None
    if isinstance(compiled := model.program, compiler.CompiledModel):
        if job.dynamic or job.disable or job.int8 or not job.optimize:
            raise Error("a bundle is already compiled: give the compiler's options to `compile`")
    else:
        start = time.perf_counter()
        with cache.bypassed("modules"):
            compiled = _compile(model, job)
        seconds = time.perf_counter() - start
    compiled.save(_bundle(job))
    called, _ = _first_call(compiled, model.inputs)
    if called.trace.written_inputs:
        raise Error(CHANGES_INPUTS)
    # Before the passes for a target, so that the count is the model's and not our algorithm's.
    program = static_program(called.portable, model.inputs)
    counts = flops_by_source(program).values()
    flops = None if None in counts else sum(filter(None, counts))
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
    called, first = _first_call(model, inputs)
    call = partial(model.call_flat, inputs)
    if job.optimizer:
        model.reset()
        first, _ = first_losses(call)
    loaded = Loaded(call, version, first_outputs=first)
    if connection.driver_in_process:
        return loaded
    folder, name = _bundle(job).with_suffix(".call"), called.name
    lowered = driver.lower([driver.tune(called.portable, called.config)], called.config)
    given = passed(lowered.conventions[name], inputs, called.state.initial)
    save_call(folder, name, lowered.parameters, given)
    timer = module_timer(called.binary.module, folder, connection, job.our_threads)
    return replace(loaded, timer=timer)


def _first_call(
    model: compiler.CompiledModel, inputs: Sequence[Array]
) -> tuple[Specialization, list[Array]]:
    """Gives only the tensors among its results, as the other engines do."""
    seen: list[Specialization] = []
    with watching_calls(lambda called, _: seen.append(called)):
        outputs = model.call_flat([x.copy() for x in inputs])
    kinds = (x.kind for x in seen[0].outputs.leaves() if x.kind in ("tensor", "number"))
    return seen[0], [x for x, kind in zip(outputs, kinds, strict=True) if kind == "tensor"]
