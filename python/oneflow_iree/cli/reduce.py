"""`oneflow-iree reduce`: shrinks a failing model to a lit test and a reproducer for IREE."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from pathlib import Path

from oneflow_iree.cli import options
from oneflow_iree.cli.options import seconds
from oneflow_iree.cli.reporting import Result
from oneflow_iree.support.errors import Error
from oneflow_iree.support.files import BUNDLE_SUFFIX, check_writable_folder, has_suffix
from oneflow_iree.toolchain import find_toolchain


def add_options(parser: ArgumentParser) -> None:
    options.add_model_options(parser)
    options.add_compiler_options(parser)
    parser.add_argument(
        "-o",
        dest="output",
        type=Path,
        default="reduced",
        metavar="FOLDER",
        help="write the lit test and the IREE reproducer here (default: reduced)",
    )
    parser.add_argument(
        "--time-limit",
        type=seconds,
        metavar="SECONDS",
        help="count a compile or a run that takes longer as a hang "
        "(default: scaled to the toolchain's speed and the number of ops)",
    )
    parser.add_argument("--op-tolerance", action="store_true", help="compare as a test case does")
    parser.add_argument(
        "--keep-values",
        action="store_true",
        help="let the files hold values from the model's own weights and inputs, "
        "if random ones do not show the failure",
    )


def execute(arguments: Namespace) -> Result:
    from oneflow_iree.checks.compare import MODEL_TOLERANCE, OP_TOLERANCE
    from oneflow_iree.checks.reduce import reduce_program, write_reproducers
    from oneflow_iree.cli.loading import open_model
    from oneflow_iree.compiler import to_program

    if has_suffix(arguments.model, BUNDLE_SUFFIX):
        raise Error("a bundle is already compiled: reduce the model that it came from")
    check_writable_folder(arguments.output, "the reduced test")
    model, toolchain = open_model(arguments), find_toolchain(arguments.toolchain)
    program = to_program(model.program, *model.inputs)
    reduced = reduce_program(
        program,
        model.inputs,
        toolchain,
        optimize=arguments.optimize,
        device=arguments.device,
        tolerance=OP_TOLERANCE if arguments.op_tolerance else MODEL_TOLERANCE,
        time_limit=arguments.time_limit,
        keep_values=arguments.keep_values,
    )
    test, *scripts = write_reproducers(reduced, arguments.output)
    before, names = sum(op.name != "variable" for op in program.ops()), reduced.op_names
    text = reduced.program.text(locations=True)
    lines = [
        f"Reduced {before} op{'s' * (before != 1)} to {len(names)}: {', '.join(names)}",
        str(reduced.failure),
        *(f"note: {note}" for note in reduced.notes),
        "",
        text,
        f"lit test         {test}",
        *(f"IREE reproducer  {script}" for script in scripts),
    ]
    failure = reduced.failure
    fields = {
        "model": arguments.model,
        "notes": [*model.notes, *reduced.notes],
        "failure": {"kind": failure.kind, "detail": failure.detail, "signature": failure.signature},
        "ops_before": before,
        "ops": names,
        "mlir": text,
        "test": str(test),
        "reproducer": str(scripts[0]) if scripts else None,
    }
    return Result("\n".join(lines), fields)
