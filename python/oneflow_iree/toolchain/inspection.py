"""Looks inside the compiler: its IR on the way down, its dispatches, and what a compile costs."""

from __future__ import annotations

import re
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from oneflow_iree.support.files import scratch_folder
from oneflow_iree.toolchain.compilation import compile_module, compiler_flags
from oneflow_iree.toolchain.discovery import Toolchain
from oneflow_iree.toolchain.invocation import invoke_compiler
from oneflow_iree.toolchain.target import Target

_FUNCTION = re.compile(r"^( *)\w+\.func public @(\w+)\(.*?^\1\}", re.MULTILINE | re.DOTALL)


def compile_counting(
    linalg: str, toolchain: Toolchain, target: Target
) -> tuple[bytes, dict[str, int]]:
    """The optimised module, and for each function the dispatches of one call.

    Packing weights at load is not counted.
    """
    with scratch_folder() as phases:
        module = compile_module(linalg, toolchain, target, optimize=True, phases=phases)
        dumps = [x.read_text(errors="replace") for x in phases.glob("*.stream.mlir")]
    stream = (
        dumps[0]
        if dumps
        else Inspection(linalg, toolchain, target, optimize=True).ir_after("stream")
    )
    functions = _FUNCTION.finditer(stream or "")
    return module, {match[2]: match[0].count("stream.cmd.dispatch ") for match in functions}


@dataclass(frozen=True)
class Inspection:
    """No method uses the cache. Each gives None where the compiler fails."""

    linalg: str
    toolchain: Toolchain
    target: Target
    optimize: bool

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
    def _compiled(self, *options: str) -> Iterator[Path | None]:
        flags = compiler_flags(self.toolchain.capabilities, self.target, optimize=self.optimize)
        with invoke_compiler(self.linalg, self.toolchain, self.target, [*flags, *options]) as run:
            yield run.output
