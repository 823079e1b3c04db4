"""Runs `iree-compile` in a scratch folder."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from oneflow_iree.support import process
from oneflow_iree.support.files import scratch_folder
from oneflow_iree.toolchain.discovery import Toolchain
from oneflow_iree.toolchain.mends import mends_for
from oneflow_iree.toolchain.target import Target

INPUT, MENDED, _OUTPUT = "input.mlir", "mended.mlir", "module.vmfb"


@dataclass(frozen=True)
class Invocation:
    input: str
    input_name: str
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

    A whole compile takes a further run for each mend. This gives the one that failed, or the last.
    """
    is_whole = not any(flag.startswith("--compile-to=") for flag in flags)
    text, name, resume = linalg, INPUT, list[str]()
    for mend in mends_for(target) if is_whole else []:
        with _invoked(text, name, toolchain, [*flags, *resume, *mend.stop_flags]) as run:
            if not run.output:
                yield run
                return
            text = mend.apply(run.output.read_text(encoding="utf-8", errors="replace"))
        name, resume = MENDED, [mend.resume_flag]
    with _invoked(text, name, toolchain, [*flags, *resume]) as run:
        yield run


@contextmanager
def _invoked(
    text: str, name: str, toolchain: Toolchain, flags: Sequence[str]
) -> Iterator[Invocation]:
    command = [str(toolchain.program("iree-compile")), name, *flags, "-o", _OUTPUT]
    with scratch_folder() as scratch:
        Path(scratch, name).write_text(text, encoding="utf-8")
        finished = process.run(command, cwd=scratch, variables=toolchain.compiler_variables)
        output = Path(scratch, _OUTPUT)
        is_written = not finished.failure and output.is_file() and output.stat().st_size > 0
        yield Invocation(text, name, command, finished, output if is_written else None)
