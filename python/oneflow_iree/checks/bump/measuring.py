"""Compiles a changed case alone on both toolchains, past the cache, to show what changed."""

from __future__ import annotations

import re
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from oneflow_iree.backend.iree.inspection import Inspection
from oneflow_iree.backend.iree.options import Options
from oneflow_iree.bench.module_timer import module_timer
from oneflow_iree.bench.timing import Ratio, alternate
from oneflow_iree.checks.bump.models import call_folder
from oneflow_iree.checks.bump.results import Artifacts
from oneflow_iree.checks.bump.verdict import Change
from oneflow_iree.runtime.devices import find_device
from oneflow_iree.support import process
from oneflow_iree.support.errors import Error
from oneflow_iree.toolchain import Toolchain

_TIMED_ROUNDS = 9
_NUMBERED_NAME = re.compile(r"(?<=[%!#])\d+\b")


def measure(change: Change, toolchains: Sequence[Toolchain]) -> str | None:
    """Fill in the change's figures and its diff. Gives the reason if a model cannot be timed."""
    results = change.measured
    places = [result.evidence for result in results if result and result.evidence]
    if len(places) < len(results):
        return None
    if any(place.is_file() for place in places):
        texts = [x.read_text(errors="replace") if x.is_file() else "" for x in places]
        change.ir_diff = _diff("FileCheck's input", *texts)
        return None
    optimize = not (change.failure and "optimize=False" in change.failure.detail)
    linalg = [Artifacts(place, optimize).linalg for place in places]
    device = find_device()
    inspections = [
        # A compiler that hung once is not waited for again.
        Inspection(text, Options(toolchain, device.compiler_target, optimize))
        if text and x and x.kind != "time-out"
        else None
        for text, toolchain, x in zip(linalg, toolchains, results, strict=True)
    ]
    before, after = (x and x.timed_module() for x in inspections)
    change.module_bytes = (len(before[0]) if before else None, len(after[0]) if after else None)
    change.compile_seconds = (before[1] if before else None, after[1] if after else None)
    if change.has_changed:
        change.ir_diff = _diff("linalg", *linalg) + _compilers_diff(inspections)
    if change.is_model and all(result and result.works for result in results):
        if not (before and after):
            side = "candidate" if before else "base"
            return f"{change.name} was not timed: the {side} did not compile it a second time"
        try:
            launchers = [device.connection(toolchain).launcher for toolchain in toolchains]
            sides = zip((before[0], after[0]), map(call_folder, places), launchers, strict=True)
            change.run_time = Ratio.of(*alternate([module_timer(*x) for x in sides], _TIMED_ROUNDS))
        except Error as error:
            return f"{change.name} was not timed: {error}"
    return None


def _compilers_diff(inspections: Sequence[Inspection | None]) -> str:
    before, after = inspections
    if not (before and after):
        return ""
    dispatches = _diff("dispatches", before.ir_after("flow"), after.ir_after("flow"))
    return dispatches + _diff("LLVM IR", before.optimized_llvm_ir(), after.optimized_llvm_ir())


def _diff(stage: str, before: str | None, after: str | None) -> str:
    if before == after:
        return ""
    if before is None or after is None:
        return f"# {stage}: the {'base' if before is None else 'candidate'} did not get this far\n"
    # One new value renumbers all that follow, which would bury the change.
    blanked = [_NUMBERED_NAME.sub("_", text) for text in (before, after)]
    texts = blanked if blanked[0] != blanked[1] else [before, after]
    # difflib takes minutes on a model's LLVM IR.
    with tempfile.TemporaryDirectory() as scratch, suppress(Error):
        for side, text in zip(("base", "candidate"), texts, strict=True):
            Path(scratch, side).write_text(text, encoding="utf-8")
        labels = (f"--label=base: {stage}", f"--label=candidate: {stage}")
        return process.run(["diff", "-u", *labels, "base", "candidate"], cwd=scratch).stdout
    return f"# {stage}: it differs, and `diff` is not installed to show how\n"
