"""From a command's options to the model that they name, compiled or not."""

from __future__ import annotations

import sys
from argparse import Namespace

from oneflow_iree import compiler
from oneflow_iree.errors import Error
from oneflow_iree.models.resolve import Model, resolve
from oneflow_iree.toolchain import find_toolchain


def open_model(arguments: Namespace) -> Model:
    if arguments.toolchain is not None:
        find_toolchain(arguments.toolchain)  # Refuses a wrong one before the long steps.
    model = resolve(
        arguments.model,
        arguments.inputs,
        weights=arguments.weights,
        seed=arguments.seed,
        toolchain=arguments.toolchain,
    )
    for note in model.notes:
        print(f"note: {note}", file=sys.stderr)
    return model


def compile_model(model: Model, arguments: Namespace) -> compiler.CompiledModel:
    if isinstance(model.program, compiler.CompiledModel):
        if not arguments.optimize:
            raise Error("a bundle is already compiled: give --no-optimize when you compile it")
        return model.program
    examples = model.inputs if model.runs_eagerly else ()
    return compiler.compile(
        model.program, *examples, optimize=arguments.optimize, toolchain=arguments.toolchain
    )
