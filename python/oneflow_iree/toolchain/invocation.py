"""Runs `iree-compile` in a scratch folder."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from oneflow_iree.files import scratch_folder
from oneflow_iree.target import Target
from oneflow_iree.toolchain import process, workgroups
from oneflow_iree.toolchain.discovery import Toolchain

INPUT, _OUTPUT = "input.mlir", "module.vmfb"


@dataclass(frozen=True)
class Invocation:
    input: str
    command: list[str]
    finished: process.Finished
    output: Path | None
    """None if the compiler failed, or wrote nothing."""

    @property
    def failure(self) -> str:
        return f"iree-compile {self.finished.failure or 'wrote no module'}"


@contextmanager
def invoke_compiler(
    linalg: str, toolchain: Toolchain, target: Target, flags: Sequence[str]
) -> Iterator[Invocation]:
    """The output, and whatever the flags dump beside it, last as long as the `with` block.

    A whole compile to SPIR-V takes two runs. This gives the one that failed, or else the second.
    """
    text = linalg
    if target.takes_spirv and not any(flag.startswith("--compile-to=") for flag in flags):
        with _invoked(linalg, toolchain, [*flags, *workgroups.STOP_FLAGS]) as first:
            if not first.output:
                yield first
                return
            text = workgroups.mend(first.output.read_text(encoding="utf-8"))
        flags = [*flags, workgroups.RESUME_FLAG]
    with _invoked(text, toolchain, flags) as run:
        yield run


@contextmanager
def _invoked(text: str, toolchain: Toolchain, flags: Sequence[str]) -> Iterator[Invocation]:
    command = [str(toolchain.program("iree-compile")), INPUT, *flags, "-o", _OUTPUT]
    with scratch_folder() as scratch:
        Path(scratch, INPUT).write_text(text, encoding="utf-8")
        finished = process.run(command, cwd=scratch, variables=toolchain.compiler_variables)
        output = Path(scratch, _OUTPUT)
        is_written = not finished.failure and output.is_file() and output.stat().st_size > 0
        yield Invocation(text, command, finished, output if is_written else None)
