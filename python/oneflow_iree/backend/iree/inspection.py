"""Looks inside the compiler: its IR on the way down, its dispatches, and what a compile costs."""

from __future__ import annotations

import re
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from oneflow_iree.backend.iree.compilation import invoke_compiler
from oneflow_iree.backend.iree.options import Options

_FUNCTION = re.compile(r"^( *)\w+\.func public @(\w+)\(.*?^\1\}", re.MULTILINE | re.DOTALL)


def count_dispatches(phases: Path) -> dict[str, int]:
    """For each function the dispatches of one call, from the folder that a compile has filled.

    Packing weights at load is not counted.
    """
    stream = "".join(x.read_text(errors="replace") for x in phases.glob("*.stream.mlir"))
    functions = _FUNCTION.finditer(stream)
    return {match[2]: match[0].count("stream.cmd.dispatch ") for match in functions}


@dataclass(frozen=True)
class Inspection:
    """No method uses the cache. Each gives None where the compiler fails."""

    linalg: str
    options: Options

    def timed_module(self) -> tuple[bytes, float] | None:
        """The compiled module, and the seconds that it took."""
        start = time.perf_counter()
        with self._compiled() as output:
            return (output.read_bytes(), time.perf_counter() - start) if output else None

    def ir_after(self, phase: str) -> str | None:
        with self._compiled(f"--compile-to={phase}") as output:
            return output.read_text(encoding="utf-8", errors="replace") if output else None

    def optimized_llvm_ir(self) -> str | None:
        dump = "--iree-hal-dump-executable-intermediates-to=."
        with self._compiled(dump, "--iree-llvmcpu-debug-symbols=false") as output:
            files = sorted(output.parent.glob("*.optimized.ll")) if output else []
            return "".join(file.read_text(errors="replace") for file in files) if files else None

    @contextmanager
    def _compiled(self, *flags: str) -> Iterator[Path | None]:
        with invoke_compiler(self.linalg, self.options, *flags) as run:
            yield run.output
