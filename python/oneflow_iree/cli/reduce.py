"""`oneflow-iree reduce`: shrinks a failing model to a lit test and a reproducer for IREE."""

from __future__ import annotations

from argparse import Namespace

from oneflow_iree.checks.reduce import reduce_program, write_reproducers
from oneflow_iree.cli.loading import open_model
from oneflow_iree.cli.reporting import Result
from oneflow_iree.compiler import to_program
from oneflow_iree.models.names import BUNDLE_SUFFIX, has_suffix
from oneflow_iree.support.errors import Error
from oneflow_iree.support.files import check_writable_folder
from oneflow_iree.toolchain import find_toolchain


def execute(arguments: Namespace) -> Result:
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
