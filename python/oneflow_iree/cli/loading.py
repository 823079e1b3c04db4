"""From a command's options to the model that they name, compiled or not."""

from __future__ import annotations

import sys
from argparse import Namespace
from typing import Any

from oneflow_iree import compiler
from oneflow_iree.models.resolve import Model, require_frameworks, resolve
from oneflow_iree.runtime.devices import find_device
from oneflow_iree.support.errors import Error
from oneflow_iree.toolchain import find_toolchain


def open_model(arguments: Namespace, threads: int | None = None) -> Model:
    device = find_device(arguments.device)
    require_frameworks(arguments.model)
    # This refuses a wrong toolchain or an absent device before the long steps.
    device.connection(find_toolchain(arguments.toolchain))
    model = resolve(
        arguments.model,
        arguments.inputs,
        weights=arguments.weights,
        seed=arguments.seed,
        time_major=arguments.time_major,
        toolchain=arguments.toolchain,
        device=arguments.device,
        threads=threads,
    )
    for note in model.notes:
        print(f"note: {note}", file=sys.stderr)
    return model


def compile_model(
    model: Model, arguments: Namespace, threads: int | None = None
) -> compiler.CompiledModel:
    if isinstance(model.program, compiler.CompiledModel):
        given = {
            "--no-optimize": not arguments.optimize,
            "--dynamic": arguments.dynamic,
            "--disable": arguments.disable,
        }
        for flag in filter(given.__getitem__, given):
            raise Error(f"a bundle is already compiled: give {flag} when you compile it")
        return model.program
    examples = model.inputs if model.runs_eagerly else ()
    keywords = compiler_keywords(model, arguments)
    return compiler.compile(model.program, *examples, threads=threads, **keywords)


def compiler_keywords(model: Model, arguments: Namespace) -> dict[str, Any]:
    dynamic: dict[int, dict[int, str]] = {}
    for axes in arguments.dynamic:
        for index, axis, name in axes or _usual_axes(model):
            if dynamic.setdefault(index, {}).setdefault(axis, name) != name:
                raise Error(f"--dynamic gives two names to axis {axis} of input {index}")
    shared = ("optimize", "disable", "toolchain", "device")
    return {"dynamic": dynamic, **{name: getattr(arguments, name) for name in shared}}


def _usual_axes(model: Model) -> list[tuple[int, int, str]]:
    usual = model.usual_axes
    return [(index, axis, name) for index in usual for axis, name in usual[index].items()]
