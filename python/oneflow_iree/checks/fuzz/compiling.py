"""Compiles a module that is used once, at the least cost in CPU time."""

from __future__ import annotations

import re

from oneflow_iree.backend.iree.compilation import invoke_compiler
from oneflow_iree.compiler.config import Config
from oneflow_iree.lowering import Lowered
from oneflow_iree.support.errors import CompilerError


def compile_once(lowered: Lowered, options: Config) -> bytes:
    """It skips the cache. The workers fill the cores, so threads would only add their locking."""
    linalg = lowered.text(locations=True)
    with invoke_compiler(linalg, options.iree, "--mlir-disable-threading") as run:
        if run.output:
            return run.output.read_bytes()
    cause = "".join(re.findall(r".*error: .*", run.finished.stderr)[:1])
    error = CompilerError(f"{run.failure} {cause}".strip())
    error.kind = run.finished.abnormal_end or "compile"
    raise error
