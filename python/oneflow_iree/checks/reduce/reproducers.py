"""Writes a reduced failure out: as a lit test for us, and as plain files for IREE's tracker.

The test holds its inputs and right results as attributes of the module, so the one file is still a
MODEL for every command.
"""

from __future__ import annotations

import os
import re
import shlex
import textwrap
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from iree.compiler import ir

from oneflow_iree.backend.iree.compilation import compiler_flags, mends_for
from oneflow_iree.backend.iree.options import Options
from oneflow_iree.checks.compare import MODEL_TOLERANCE
from oneflow_iree.checks.reduce.failure import to_linalg
from oneflow_iree.checks.reduce.reducer import Reduced
from oneflow_iree.compiler.config import Config
from oneflow_iree.ir import Graph
from oneflow_iree.ir.attributes import from_mlir, to_mlir
from oneflow_iree.ir.printer import new_context
from oneflow_iree.ir.types import Array, element_type
from oneflow_iree.lowering import Lowered
from oneflow_iree.runtime.devices import driver_of
from oneflow_iree.runtime.run_module import npy_content, write_raw, write_weights
from oneflow_iree.support.errors import Error
from oneflow_iree.support.files import PathName, write_bytes

_TEST, _IREE_FOLDER, _SCRIPT = "test.mlir", "iree", "reproduce.sh"
_OWN_FILES = re.compile(
    r"(input|expected)\d+\.(npy|bin)|weights\.irpa|input\.mlir|reproduce\.sh"
    r"|configured\.mlir(\.orig)?|module\.vmfb"  # A run of the script leaves these.
)

_INPUTS, _EXPECTED = "test.inputs", "test.expected"
# lit obeys these anywhere in a file, even inside the name of a user's layer.
_LIT_KEYWORD = re.compile(r"(RUN|XFAIL|REQUIRES|UNSUPPORTED|ALLOW_RETRIES|DEFINE)(:)|(END)(\.)")
_LEAST_TIME_LIMIT = 60


def write_reproducers(reduced: Reduced, folder: PathName) -> list[Path]:
    """Write `test.mlir` and `iree/` in `folder`, in place of earlier ones. Returns the test, and
    the script in `iree/`, which is missing if our own passes failed before there was any linalg."""
    reduced = replace(reduced, program=_without_folders(reduced.program))
    test, plain = Path(folder, _TEST), Path(folder, _IREE_FOLDER)
    config = Config(reduced.toolchain, reduced.optimize, device=reduced.device)
    try:
        lowered = to_linalg(reduced.program, config)
    except Exception:
        if reduced.failure.kind != "crash":
            raise
        lowered = None
    try:
        plain.mkdir(parents=True, exist_ok=True)
        for stale in [path for path in plain.iterdir() if _OWN_FILES.fullmatch(path.name)]:
            stale.unlink()
        write_bytes(test, _lit_test(reduced).encode())
        if lowered is None:
            return [test]
        _write_plain(reduced, lowered, plain)
    except OSError as error:
        raise Error(f"cannot write {error.filename or folder}: {error.strerror}") from error
    return [test, plain / _SCRIPT]


def _without_folders(program: Graph) -> Graph:
    """The files go to other people, and the folders of this machine mean nothing to them."""
    program = program.copy()
    for op in program.ops():
        op.source = replace(op.source, file=os.path.basename(op.source.file))
    return program


def _write_plain(reduced: Reduced, lowered: Lowered, folder: Path) -> None:
    write_bytes(folder / "input.mlir", lowered.text(locations=True).encode())
    run = [f"--device={driver_of(reduced.device)}", "--module=module.vmfb", "--function=main"]
    run += write_weights(folder, lowered.parameters)
    run += [f"--input={name}" for name in _write_arrays(folder, "input", reduced.inputs)]
    expected = reduced.expected or []
    run += [f"--expected_output={name}" for name in _write_arrays(folder, "expected", expected)]
    # IREE takes one absolute bound for each type.
    bounds: dict[str, float] = {}
    for array in (x for x in expected if x.size and x.dtype.kind == "f"):
        name = element_type(array.dtype).storage
        bounds[name] = max(bounds.get(name, 0), reduced.tolerance.allowed(array).max())
    run += [f"--expected_{name}_threshold={max(x, 1e-37):.3g}" for name, x in bounds.items()]
    write_bytes(folder / _SCRIPT, _script(reduced, run).encode())
    (folder / _SCRIPT).chmod(0o755)


def _script(reduced: Reduced, run: Sequence[str]) -> str:
    toolchain, target = reduced.toolchain, reduced.device.compiler_target
    options = Options(toolchain, target, reduced.optimize)
    flags = compiler_flags(options)
    limit = f"timeout {reduced.time_limit:g} " if reduced.failure.kind == "time-out" else ""
    vector_features = [x for x in target.features if re.match("avx|fma|f16c|amx|sve|asimd", x)]
    remarks = [
        str(reduced.failure),
        f"Seen with IREE {toolchain.version} (LLVM {toolchain.llvm_version}), on a processor with: "
        + (" ".join(vector_features) or "no known vector extension"),
        "It takes IREE's programs from the PATH, and exits with 0 once the fault is gone.",
    ]
    if not reduced.device.is_host_cpu:
        remarks.append(f"The module is for {target}, so the last command must run there.")
    commands = [*_compile_commands(options, flags), ["iree-run-module", *run]]
    lines = [
        "#!/bin/sh",
        *(f"# {line}" for remark in remarks for line in remark.splitlines()),
        "set -e",
        'cd "$(dirname "$0")"',
        *(limit + " \\\n  ".join(map(shlex.quote, command)) for command in commands),
    ]
    return "\n".join(lines) + "\n"


def _compile_commands(options: Options, flags: Sequence[str]) -> list[list[str]]:
    commands, source = [], ["input.mlir"]
    for mend in mends_for(options):
        name = f"{mend.phase}.mlir"
        commands.append(["iree-compile", *source, *flags, *mend.stop_flags, f"-o={name}"])
        commands.append(["sed", "-E", "-i.orig", mend.sed_script, name])
        source = [name, mend.resume_flag]
    return [*commands, ["iree-compile", *source, *flags, "-o=module.vmfb"]]


def _write_arrays(folder: Path, stem: str, arrays: Sequence[Array]) -> list[str]:
    """Returns how `iree-run-module` names each. The function passes none without elements."""
    names = []
    for index, array in enumerate(x for x in arrays if x.size):
        write_bytes(folder / f"{stem}{index}.npy", npy_content(array))
        if array.dtype.kind == "f":
            names.append(f"@{stem}{index}.npy")
            continue
        # IREE reads a .npy's integers as signed, and finds them unequal to its own signless ones.
        names.append(write_raw(folder / f"{stem}{index}.bin", array))
    return names


def _lit_test(reduced: Reduced) -> str:
    command = "%python -m oneflow_iree.testing.replay %s"
    if not reduced.optimize:
        command += " --no-optimize"
    if (tolerance := reduced.tolerance) != MODEL_TOLERANCE:
        command += f" --tolerance {tolerance.of_element!r} {tolerance.of_largest!r}"
    if reduced.failure.kind == "time-out":
        command += f" --time-limit {max(reduced.time_limit, _LEAST_TIME_LIMIT):g}"
    toolchain = reduced.toolchain
    remarks = [f"With IREE {toolchain.version} (LLVM {toolchain.llvm_version}), {reduced.failure}"]
    if not (device := reduced.device).is_host_cpu:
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
