"""A reduced failure as one file: a lit test that holds its program, inputs and right results.

The data are attributes of the module, so the file is still a MODEL for every command.
"""

from __future__ import annotations

import re
import textwrap
from collections.abc import Sequence

from iree.compiler import ir

from oneflow_iree.checks.compare import MODEL_TOLERANCE
from oneflow_iree.checks.reduce.reducer import Reduced
from oneflow_iree.ir.attributes import from_mlir, to_mlir
from oneflow_iree.ir.printer import new_context
from oneflow_iree.ir.types import Array
from oneflow_iree.runtime.devices import find_device

_INPUTS, _EXPECTED = "test.inputs", "test.expected"
# lit obeys these anywhere in a file, even inside the name of a user's layer.
_LIT_KEYWORD = re.compile(r"(RUN|XFAIL|REQUIRES|UNSUPPORTED|ALLOW_RETRIES|DEFINE)(:)|(END)(\.)")
_LEAST_TIME_LIMIT = 60


def lit_test(reduced: Reduced) -> str:
    command = "%python -m oneflow_iree.testing.replay %s"
    if not reduced.optimize:
        command += " --no-optimize"
    if (tolerance := reduced.tolerance) != MODEL_TOLERANCE:
        command += f" --tolerance {tolerance.of_element!r} {tolerance.of_largest!r}"
    if reduced.failure.kind == "time-out":
        command += f" --time-limit {max(reduced.time_limit, _LEAST_TIME_LIMIT):g}"
    toolchain = reduced.toolchain
    remarks = [f"With IREE {toolchain.version} (LLVM {toolchain.llvm_version}), {reduced.failure}"]
    if not (device := find_device()).is_host_cpu:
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
