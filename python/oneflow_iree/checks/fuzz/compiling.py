"""Compiles a module that is used once, at the least cost in CPU time."""

from __future__ import annotations

import re
import tempfile
from pathlib import Path

from oneflow_iree.errors import CompilerError
from oneflow_iree.lowering import Lowered
from oneflow_iree.target import host_target
from oneflow_iree.toolchain import Toolchain, compiler_flags, process


def compile_once(lowered: Lowered, toolchain: Toolchain, *, optimize: bool) -> bytes:
    """It skips the cache. The workers fill the cores, so threads would only add their locking."""
    flags = compiler_flags(toolchain.capabilities, host_target(), optimize=optimize)
    command = [str(toolchain.program("iree-compile")), "input.mlir", *flags, "-o", "module.vmfb"]
    with tempfile.TemporaryDirectory(prefix="oneflow-iree-") as scratch:
        Path(scratch, "input.mlir").write_text(lowered.text(locations=True), encoding="utf-8")
        finished = process.run([*command, "--mlir-disable-threading"], cwd=scratch)
        module = Path(scratch, "module.vmfb")
        if not finished.failure and module.is_file():
            return module.read_bytes()
    cause = "".join(re.findall(r".*error: .*", finished.stderr)[:1])
    error = CompilerError(f"iree-compile {finished.failure or 'wrote no module'} {cause}".strip())
    error.kind = finished.abnormal_end or "compile"
    raise error
