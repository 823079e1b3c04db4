"""Writes a reduced failure out: as a lit test for us, and as plain files for IREE's tracker.

The test holds its inputs and right results as attributes of the module, so the one file is still a
MODEL for every command.
"""

from __future__ import annotations

import os
import re
import textwrap
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from iree.compiler import ir

from oneflow_iree.checks.compare import MODEL_TOLERANCE
from oneflow_iree.checks.reduce.portable import (
    clear_portable,
    seen_with,
    write_issue,
    write_portable,
)
from oneflow_iree.checks.reduce.reducer import Reduced
from oneflow_iree.ir import Graph
from oneflow_iree.ir.attributes import from_mlir, to_mlir
from oneflow_iree.ir.printer import new_context
from oneflow_iree.ir.types import Array
from oneflow_iree.support.errors import Error
from oneflow_iree.support.files import PathName, write_bytes

TEST, IREE_FOLDER = "test.mlir", "iree"

_INPUTS, _EXPECTED = "test.inputs", "test.expected"
# lit obeys these anywhere in a file, even inside the name of a user's layer.
_LIT_KEYWORD = re.compile(r"(RUN|XFAIL|REQUIRES|UNSUPPORTED|ALLOW_RETRIES|DEFINE)(:)|(END)(\.)")
_LEAST_TIME_LIMIT = 60


def write_reproducers(reduced: Reduced, folder: PathName) -> list[Path]:
    """Write `test.mlir` and `iree/` in `folder`, in place of earlier ones. Returns the test, and
    the script in `iree/`, which is missing if our own passes failed before there was any linalg."""
    reduced = replace(reduced, program=without_folders(reduced.program))
    test, plain, failure = Path(folder, TEST), Path(folder, IREE_FOLDER), reduced.failure
    try:
        case = reduced.as_linalg()
    except Exception:
        if failure.kind != "crash":
            raise
        case = None
    try:
        plain.mkdir(parents=True, exist_ok=True)
        clear_portable(plain)
    except OSError as error:
        raise Error(f"cannot write {error.filename or folder}: {error.strerror}") from error
    write_bytes(test, _lit_test(reduced).encode())
    if case is None:
        return [test]
    toolchain, limit = reduced.config.toolchain, reduced.time_limit * (failure.kind == "time-out")
    remarks = [str(failure), seen_with(toolchain)]
    script = write_portable(plain, case, reduced.config, remarks, limit)
    title = f"{', '.join(dict.fromkeys(reduced.op_names))}: {failure.kind}"
    write_issue(plain, title, [str(failure), *reduced.notes], toolchain)
    return [test, script]


def without_folders(program: Graph) -> Graph:
    """The files go to other people, and the folders of this machine mean nothing to them."""
    program = program.copy()
    for op in program.ops():
        op.source = replace(op.source, file=os.path.basename(op.source.file))
    return program


def _lit_test(reduced: Reduced) -> str:
    command = "%python -m oneflow_iree.testing.replay %s"
    config = reduced.config
    command += " --no-optimize" * (not config.optimize) + " --plain" * config.plain
    command += "".join(f" --disable {name}" for name in config.disable)
    if (tolerance := reduced.tolerance) != MODEL_TOLERANCE:
        command += f" --tolerance {tolerance.of_element!r} {tolerance.of_largest!r}"
    if reduced.failure.kind == "time-out":
        command += f" --time-limit {max(reduced.time_limit, _LEAST_TIME_LIMIT):g}"
    toolchain = config.toolchain
    remarks = [f"With IREE {toolchain.version} (LLVM {toolchain.llvm_version}), {reduced.failure}"]
    if not (device := config.device).is_host_cpu:
        remarks.append(f"It was on {device.compiler_target}: give lit --param device={device.name}")
    comments = [
        f"// {_LIT_KEYWORD.sub(lambda x: f'{x[0][:-1]} {x[0][-1]}', line)}"
        for remark in (*remarks, *reduced.notes)
        for line in textwrap.wrap(remark, 97)
    ]
    data = {_INPUTS: reduced.inputs, _EXPECTED: reduced.expected}
    attributes = [f"  {key} = {_as_text(x)}" for key, x in data.items() if x is not None]
    function = _LIT_KEYWORD.sub(_escaped, reduced.program.text(locations=True, weights=True))
    lines = [f"// RUN: {command}", "", *comments, "", "module attributes {", ",\n".join(attributes)]
    return "\n".join([*lines, "} {", textwrap.indent(function, "  ") + "}", ""])


def data_of_test(text: str) -> tuple[list[Array] | None, list[Array] | None]:
    """The inputs and the right results that a test holds. `text` must parse."""
    with new_context():
        attributes = ir.Module.parse(text).operation.attributes
        inputs, expected = (
            list(from_mlir(attributes[key])) if key in attributes else None
            for key in (_INPUTS, _EXPECTED)
        )
    return inputs, expected


def _escaped(keyword: re.Match[str]) -> str:
    """The same text inside an MLIR string."""
    return f"{keyword[0][:-1]}\\{ord(keyword[0][-1]):02X}"


def _as_text(arrays: Sequence[Array]) -> str:
    with new_context("func"), ir.Location.unknown():
        return "[" + ",".join(f"\n    {to_mlir(array)}" for array in arrays) + "\n  ]"
