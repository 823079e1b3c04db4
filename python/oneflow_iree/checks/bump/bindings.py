"""Tries our passes, lowering and runtime on a toolchain's own Python bindings.

Only the default pin's bindings are ever imported, so nothing else shows that a bump breaks them.
"""

from __future__ import annotations

import json
import os
import sys
from collections.abc import Iterable
from importlib.machinery import EXTENSION_SUFFIXES
from pathlib import Path

from oneflow_iree.checks.bump.results import BINDINGS, Artifacts, CaseResult
from oneflow_iree.checks.bump.sides import Attempt
from oneflow_iree.toolchain import Toolchain

_SECONDS = 30 * 60


def try_bindings(attempt: Attempt, results: Iterable[CaseResult]) -> list[CaseResult]:
    """Lower the program of each of `results` again. Nothing, if the toolchain has no bindings."""
    if not (roots := _import_roots(attempt.side.toolchain)):
        return []
    programs = {x.name: x.evidence and Artifacts(x.evidence).program for x in results if x.works}
    request = attempt.folder / "programs.json"
    request.write_text(json.dumps({name: text for name, text in programs.items() if text}))
    search_path = [*map(str, roots), *filter(None, [os.environ.get("PYTHONPATH")])]
    finished = attempt.run(
        [sys.executable, "-m", "oneflow_iree.checks.bump.bindings_worker", request],
        {"PYTHONPATH": os.pathsep.join(search_path)},
        _SECONDS,
    )
    if not finished.failure:
        return [CaseResult(BINDINGS)]
    detail = finished.stdout[-3000:].strip() or finished.failure
    return [CaseResult(BINDINGS, finished.abnormal_end or "bindings", detail)]


def _import_roots(toolchain: Toolchain) -> list[Path]:
    wheels = [toolchain.folder, *toolchain.folder.glob("lib/python*/site-packages")]
    build = [toolchain.folder / part / "bindings" / "python" for part in ("compiler", "runtime")]
    for roots in [*([root] for root in wheels), build]:
        library = roots[0] / "iree" / "compiler" / "_mlir_libs" / "_mlir"
        if any(Path(f"{library}{suffix}").exists() for suffix in EXTENSION_SUFFIXES):
            return roots
    return []
