"""`oneflow-iree verify`: compares a compiled model with eager, or with arrays from files."""

from __future__ import annotations

from argparse import Namespace

from oneflow_iree.checks.verify import verify, verify_against
from oneflow_iree.cli.loading import compile_model, open_model
from oneflow_iree.cli.reporting import Result
from oneflow_iree.errors import Error
from oneflow_iree.models.input_specs import read_npy


def execute(arguments: Namespace) -> Result:
    expected = [read_npy(path) for path in arguments.expect]
    model = open_model(arguments)
    if expected:
        compiled = compile_model(model, arguments)
        report = verify_against(compiled, model.inputs, expected, arguments.repeats)
    elif model.runs_eagerly:
        report = verify(
            model.program,
            *model.inputs,
            optimize=arguments.optimize,
            toolchain=arguments.toolchain,
            repeats=arguments.repeats,
        )
    else:
        raise Error(
            f"'{arguments.model}' cannot run in eager, so there is nothing to compare with: "
            "give --expect FILE.npy for each output"
        )
    fields = {"model": arguments.model, "notes": model.notes, **report.to_json()}
    return Result(str(report), fields, ok=report.ok)
