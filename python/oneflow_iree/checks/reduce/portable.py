"""A program as IREE gets it, written as a folder that runs with IREE's own programs alone."""

from __future__ import annotations

import os
import re
import shlex
import shutil
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from oneflow_iree.backend.iree.compilation import compiler_flags, mends_for, without_folders
from oneflow_iree.backend.iree.options import Options, with_named_cpu
from oneflow_iree.checks.compare import Tolerance, compare
from oneflow_iree.compiler.config import Config
from oneflow_iree.ir.conventions import CallingConvention
from oneflow_iree.ir.types import DYNAMIC, Array, TensorType, element_type
from oneflow_iree.runtime.devices import driver_of
from oneflow_iree.runtime.executable import Executable
from oneflow_iree.runtime.plain_calls import passed, returned
from oneflow_iree.runtime.run_module import npy_content, write_raw, write_weights
from oneflow_iree.support import process
from oneflow_iree.support.errors import Error
from oneflow_iree.support.files import scratch_folder, write_bytes
from oneflow_iree.toolchain import Toolchain

SCRIPT, INPUT, ISSUE = "reproduce.sh", "input.mlir", "issue.md"
_OWN_FILES = re.compile(
    r"(call\d+_)?(input|expected)\d+\.(npy|bin)|weights\.irpa|input\.mlir|reproduce\.sh|issue\.md"
    r"|(configured|executable-\w+)\.mlir(\.orig)?|module\.vmfb"  # A run of the script leaves these.
)
_LONGEST_QUOTED = 20_000


@dataclass(frozen=True)
class LinalgCall:
    """It has just what the function takes and gives, state included."""

    function: str
    inputs: Sequence[Array]
    outputs: Sequence[TensorType]
    """A size that is still dynamic comes from data."""
    expected: Sequence[Array] | None
    """For the first of the outputs, or for all."""
    tolerance: Tolerance

    @classmethod
    def of(
        cls,
        function: str,
        convention: CallingConvention,
        sizes: Mapping[str, int],
        given: tuple[Sequence[Array], Mapping[str, Array]],
        expected: tuple[Sequence[Array], Mapping[str, Array]] | None,
        tolerance: Tolerance,
    ) -> LinalgCall:
        """From a call of a graph: its inputs with the state, and its outputs with the new state."""
        types = returned(convention, (x.at(sizes) for x in convention.outputs), convention.updates)
        right = expected and returned(convention, *expected)
        return cls(function, passed(convention, *given), types, right, tolerance)

    @property
    def convention(self) -> CallingConvention:
        """It leaves nothing out, not even what has no elements."""
        sides = map(TensorType.of, self.inputs), self.outputs
        inputs, outputs = ([x.with_shape(*[DYNAMIC] * x.rank) for x in side] for side in sides)
        return CallingConvention(inputs, outputs)


@dataclass(frozen=True)
class LinalgCase:
    """Without calls, it is only compiled."""

    text: str
    parameters: Mapping[str, Array] = field(default_factory=dict)
    calls: Sequence[LinalgCall] = ()

    def results(self, module: bytes, config: Config) -> list[list[Array]]:
        conventions = {x.function: x.convention for x in self.calls}
        executable = Executable(
            config.connection,
            module,
            dict(self.parameters),
            isolated=True,
            lazily=True,
            conventions=conventions,
        )
        return [executable.call(x.function, x.inputs, x.outputs) for x in self.calls]

    def problem(self, module: bytes, config: Config) -> str | None:
        """The first wrong result of `module`, which was compiled from the text."""
        for call, results in zip(self.calls, self.results(module, config), strict=True):
            for index, pair in enumerate(zip(results, call.expected or (), strict=False)):
                if problem := compare(*pair, call.tolerance).problem:
                    return f"output {index} {problem}"
        return None


def clear_portable(folder: Path) -> None:
    """Remove the files of an earlier run, and no others."""
    for stale in [path for path in folder.glob("*") if _OWN_FILES.fullmatch(path.name)]:
        stale.unlink()


def write_portable(
    folder: Path,
    case: LinalgCase,
    config: Config,
    remarks: Sequence[str] = (),
    time_limit: float | None = None,
) -> Path:
    """Gives the script. With `time_limit`, it ends a program that takes longer."""
    options = with_named_cpu(config.iree)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        clear_portable(folder)
        write_bytes(folder / INPUT, without_folders(case.text).encode())
        commands = compile_commands(options, compiler_flags(options))
        run = ["iree-run-module", f"--device={driver_of(config.device)}", "--module=module.vmfb"]
        run += write_weights(folder, case.parameters) if case.calls else []
        for index, call in enumerate(case.calls):
            commands.append([*run, *_call_flags(call, folder, f"call{index}_" * bool(index))])
        notes = [
            *remarks,
            "It takes IREE's programs from the PATH, and exits with 0 if all is well.",
        ]
        if case.calls and not config.device.is_host_cpu:
            notes.append(f"The module is for {config.target}, so iree-run-module must run there.")
        return write_script(folder, commands, notes, time_limit)
    except OSError as error:
        raise Error(f"cannot write {error.filename or folder}: {error.strerror}") from error


def write_script(
    folder: Path,
    commands: Sequence[Sequence[str]],
    remarks: Sequence[str],
    time_limit: float | None = None,
) -> Path:
    limit = f"timeout {time_limit:g} " if time_limit else ""
    lines = [
        "#!/bin/sh",
        *(f"# {line}" for remark in remarks for line in remark.splitlines()),
        "set -e",
        'cd "$(dirname "$0")"',
        *(limit + " \\\n  ".join(map(shlex.quote, command)) for command in commands),
    ]
    write_bytes(folder / SCRIPT, ("\n".join(lines) + "\n").encode(errors="replace"))
    (folder / SCRIPT).chmod(0o755)
    return folder / SCRIPT


def compile_commands(options: Options, flags: Sequence[str]) -> list[list[str]]:
    commands, source = [], [INPUT]
    for mend in mends_for(options):
        name = f"{mend.phase}.mlir"
        commands.append(["iree-compile", *source, *flags, *mend.stop_flags, f"-o={name}"])
        commands.append(["sed", "-E", "-i.orig", mend.sed_script, name])
        source = [name, mend.resume_flag]
    return [*commands, ["iree-compile", *source, *flags, "-o=module.vmfb"]]


def _call_flags(call: LinalgCall, folder: Path, prefix: str) -> Iterator[str]:
    expected = call.expected or []
    yield f"--function={call.function}"
    yield from (f"--input={x}" for x in _write_arrays(folder, f"{prefix}input", call.inputs))
    for name in _write_arrays(folder, f"{prefix}expected", expected):
        yield f"--expected_output={name}"
    yield from (
        ["--expected_output=(ignored)"] * (len(call.outputs) - len(expected)) * bool(expected)
    )
    # IREE takes one absolute bound for each type.
    bounds: dict[str, float] = {}
    for array in (x for x in expected if x.size and x.dtype.kind == "f"):
        name = element_type(array.dtype).storage
        bounds[name] = max(bounds.get(name, 0), call.tolerance.allowed(array).max())
    yield from (f"--expected_{name}_threshold={max(x, 1e-37):.3g}" for name, x in bounds.items())


def _write_arrays(folder: Path, stem: str, arrays: Sequence[Array]) -> Iterator[str]:
    """Gives how `iree-run-module` names each."""
    for index, array in enumerate(arrays):
        write_bytes(folder / f"{stem}{index}.npy", npy_content(array))
        # IREE reads a .npy's integers as signed, and finds them unequal to its own signless ones.
        is_float = array.dtype.kind == "f"
        yield f"@{stem}{index}.npy" if is_float else write_raw(folder / f"{stem}{index}.bin", array)


def script_fails(folder: Path, toolchain: Toolchain) -> bool:
    """Runs a copy, which leaves the folder as it is."""
    programs = (toolchain.program(x).parent for x in ("iree-compile", "iree-run-module"))
    path = os.pathsep.join([*map(str, programs), *os.get_exec_path()])
    with scratch_folder() as scratch:
        copy = shutil.copytree(folder, scratch / "copy")
        variables = {"PATH": path, **toolchain.compiler_variables}
        finished = process.run([copy / SCRIPT], variables=variables, seconds=toolchain.time_limit)
    return finished.failure is not None


def seen_with(toolchain: Toolchain) -> str:
    version = f"IREE {toolchain.version} (LLVM {toolchain.llvm_version})"
    return f"Seen with {version}, commit {toolchain.commit}."


def write_issue(folder: Path, title: str, findings: Sequence[str], toolchain: Toolchain) -> None:
    """A text under the headings of IREE's form for bug reports, about the files in `folder`."""
    blocks = [f"# {' '.join(title.split())}", "### What happened?", *map(_quoted, findings)]
    blocks += ["### Steps to reproduce your issue", f"Run `{SCRIPT}` of the attached folder."]
    for name in (INPUT, SCRIPT):
        if len(text := (folder / name).read_text(encoding="utf-8")) <= _LONGEST_QUOTED:
            blocks.append(f"<details><summary>{name}</summary>\n\n{_quoted(text)}\n\n</details>")
    blocks += ["### Version information", seen_with(toolchain)]
    write_bytes(folder / ISSUE, ("\n\n".join(blocks) + "\n").encode(errors="replace"))


def _quoted(text: str) -> str:
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}\n{text.strip()}\n{fence}"
