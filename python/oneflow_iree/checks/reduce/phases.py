"""Finds the phase of IREE's compiler that makes a result wrong, given a toolchain that is right.

The wrong toolchain compiles up to a phase, and the right one does the rest and runs the module.
"""

from __future__ import annotations

from contextlib import suppress

from oneflow_iree.backend.iree.compilation import PHASES, compile_with_handover
from oneflow_iree.checks.reduce.portable import LinalgCase
from oneflow_iree.compiler.config import Config
from oneflow_iree.support.errors import ExecutionError


def wrong_phase(case: LinalgCase, wrong: Config, right: Config) -> str:
    """A sentence that names the phase, or says why none can be named."""
    untold: list[str] = []
    for phase in PHASES:
        is_wrong = _is_wrong_after(phase, case, wrong, right)
        if is_wrong and untold:
            return (
                f"The result is first wrong after one of IREE's phases from '{untold[0]}' to "
                f"'{phase}'. The toolchains cannot read each other's IR between them."
            )
        if is_wrong:
            return f"The result is first wrong after IREE's phase '{phase}'."
        untold = [*untold, phase] if is_wrong is None else []
    if untold:
        return (
            "The wrong phase of IREE was not found: the toolchains cannot read each other's IR "
            f"from '{untold[0]}' on."
        )
    return "The module is right on the other toolchain's runtime, so the runtime is at fault."


def _is_wrong_after(phase: str, case: LinalgCase, wrong: Config, right: Config) -> bool | None:
    if module := compile_with_handover(case.text, wrong.iree, phase, right.iree):
        with suppress(ExecutionError):
            return case.problem(module, right) is not None
    return None
