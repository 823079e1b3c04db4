"""`oneflow-iree verify`: compares a compiled model with eager, or with arrays from files."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from oneflow_iree.cli import options
from oneflow_iree.cli.reporting import Result
from oneflow_iree.support.errors import Error
from oneflow_iree.toolchain import find_toolchain

if TYPE_CHECKING:
    from oneflow_iree.checks.report import Report
    from oneflow_iree.ir.types import Array
    from oneflow_iree.models.resolve import Model

_WRONG_EXPECTATION = "the compiled results are eager's, and it is --expect that differs from both"


def add_options(parser: ArgumentParser) -> None:
    options.add_model_options(parser)
    options.add_compiler_options(parser)
    options.add_specialization_options(parser)
    parser.add_argument(
        "--expect",
        action="append",
        default=[],
        type=Path,
        metavar="FILE.npy",
        help="compare with this array instead of with eager; one for each output",
    )
    parser.add_argument(
        "--gradients",
        action="store_true",
        help="also compare the gradients of float inputs and parameters with eager's autograd",
    )
    parser.add_argument(
        "--train", action="store_true", help="put the module in training mode first"
    )
    parser.add_argument(
        "--repeats",
        type=int,
        default=5,
        metavar="N",
        help="time the median of N calls (default 5), or of fewer if they take over 15 s",
    )


def execute(arguments: Namespace) -> Result:
    from oneflow_iree.checks.verify import NO_AUTOGRAD, verify
    from oneflow_iree.cli.loading import compiler_keywords, open_model
    from oneflow_iree.compiler import CompiledModel
    from oneflow_iree.frontend.framework import has_oneflow, import_oneflow, require_oneflow
    from oneflow_iree.models.inputs import one_for_each_array, read_array

    expected = [read_array(spec) for spec in one_for_each_array(arguments.expect)]
    model = open_model(arguments)
    has_eager_form = not isinstance(model.program, CompiledModel)
    if arguments.gradients and (expected or not model.runs_eagerly):
        raise Error(NO_AUTOGRAD)
    if arguments.train:
        if not (model.runs_eagerly and isinstance(model.program, import_oneflow().nn.Module)):
            raise Error(f"--train is for an nn.Module, and '{arguments.model}' is not one")
        model.program.train()
    if expected:
        report = _against(expected, model, arguments, localise=has_eager_form and has_oneflow())
    elif has_eager_form:
        require_oneflow()
        keywords = compiler_keywords(model, arguments) | {"gradients": arguments.gradients}
        report = verify(model.program, *model.inputs, repeats=arguments.repeats, **keywords)
    else:
        raise Error(
            f"'{arguments.model}' cannot run in eager, so there is nothing to compare "
            "with: give --expect FILE.npy for each output"
        )
    fields = {"model": arguments.model, "notes": model.notes, **report.to_json()}
    return Result(str(report), fields, ok=report.ok)


def _against(
    expected: Sequence[Array], model: Model, arguments: Namespace, *, localise: bool
) -> Report:
    from oneflow_iree.checks.localise import find_culprit
    from oneflow_iree.checks.report import Localisation
    from oneflow_iree.checks.verify import call_once, verify_against
    from oneflow_iree.cli.loading import compile_model
    from oneflow_iree.compiler import to_program
    from oneflow_iree.compiler.config import Config
    from oneflow_iree.compiler.dynamic import static_program
    from oneflow_iree.runtime.devices import find_device

    compiled = compile_model(model, arguments)
    source = f"the arrays in {', '.join(map(str, arguments.expect))}"
    report = verify_against(compiled, model.inputs, expected, arguments.repeats, source)
    if report.ok or not localise:
        return report
    program = static_program(to_program(model.program, *model.inputs), model.inputs)
    actual, state = call_once(compiled, model.inputs)
    if len(actual) == len(program.outputs):  # Otherwise the inputs that it changes come between.
        actual += state.values()
    toolchain, device = find_toolchain(arguments.toolchain), find_device(arguments.device)
    config = Config(toolchain, arguments.optimize, arguments.disable, device=device)
    if_ops_agree = Localisation("expectation", _WRONG_EXPECTATION)
    found = find_culprit(program, model.inputs, actual, config, if_ops_agree=if_ops_agree)
    return replace(report, localisation=found)
