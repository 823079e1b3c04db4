"""From a recorded case that fails to a folder that can be sent to IREE's maintainers."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from oneflow_iree.checks.corpus.replay import Replayed, as_linalg, replay
from oneflow_iree.checks.corpus.store import Recording, arrays
from oneflow_iree.checks.localise import find_culprit
from oneflow_iree.checks.reduce import Failure, Reduced, reduce_program, write_reproducers
from oneflow_iree.checks.reduce.failure import attempt, gist, wrong_value
from oneflow_iree.checks.reduce.phases import wrong_phase
from oneflow_iree.checks.reduce.portable import (
    script_fails,
    seen_with,
    write_issue,
    write_portable,
)
from oneflow_iree.checks.reduce.reproducers import IREE_FOLDER, TEST
from oneflow_iree.checks.report import Localisation
from oneflow_iree.compiler.config import Config
from oneflow_iree.frontend.framework import has_oneflow
from oneflow_iree.support.errors import Error
from oneflow_iree.support.worker import announce

_OPS_AGREE = Localisation("expectation", "the traced ops give this in eager too")
_WITHOUT_VALUES = (
    "The folder holds no inputs or weights, since they may be private. To add them, pass "
    "--keep-values."
)


@dataclass
class Explanation:
    kind: str = ""
    """Of the failure. It is empty if the case did not fail, and nothing was written."""
    detail: str = ""
    ops: list[str] = field(default_factory=list)
    """Those that are left, if it was reduced."""
    notes: list[str] = field(default_factory=list)
    files: list[Path] = field(default_factory=list)
    """The lit test and the script, as far as there are any."""

    @property
    def signature(self) -> str:
        return f"{self.kind}: {gist(self.detail)}"


@dataclass(frozen=True)
class Explainer:
    config: Config
    right: Config | None = None
    """With a toolchain on which the case passes."""
    runs: bool = True
    reduces: bool = True
    keep_values: bool = False

    def explain(self, name: str, module: Mapping[str, Recording], folder: Path) -> Explanation:
        """`module` has the cases that were compiled together. Without `name`, it failed whole."""
        cases = {name: module[name]} if name in module else {}
        failure = self._failure(name, cases) if cases else None
        notes = []
        if not failure and len(module) > len(cases):
            cases, notes = dict(module), ["It fails only in a module with other cases."]
            failure = self._failure(name, cases)
        if not failure:
            return Explanation(notes=["It did not fail again, so there is no reproducer."])
        found = Explanation(failure.kind or "", failure.detail, notes=notes)
        is_reducible = len(cases) == 1 and self.runs and cases[name].raises is None
        reduced = self._reduced(cases[name], failure, found) if is_reducible else None
        announce("compile", name)
        if reduced:
            found.ops, found.detail = reduced.op_names, reduced.failure.detail
        try:
            case = reduced.as_linalg() if reduced else as_linalg([*cases.values()], self.config)
        except Error:
            found.notes.append("It is refused before IREE gets it, so there is no reproducer.")
            return found
        if found.kind == "wrong value" and self.right and case.calls:
            found.notes.append(wrong_phase(case, self.config, self.right))
        plain, toolchain = folder / IREE_FOLDER, self.config.toolchain
        if reduced:
            found.notes += reduced.notes
            found.files = write_reproducers(reduced, folder)
        else:
            needs_values = failure.stage != "compile"
            found.notes += [_WITHOUT_VALUES] * (needs_values and not self.keep_values)
            case = case if needs_values and self.keep_values else replace(case, calls=[])
            remarks = [f"{found.kind}: {found.detail}", seen_with(toolchain)]
            limit = toolchain.time_limit if found.kind == "time-out" else None
            found.files = [write_portable(plain, case, self.config, remarks, limit)]
            (folder / TEST).unlink(missing_ok=True)
        if self._can_run_script(found, failure) and not script_fails(plain, toolchain):
            found.notes.append("The script passes: it checks less closely than the case does.")
        title = f"{', '.join(dict.fromkeys(found.ops)) or name}: {found.kind}"
        write_issue(plain, title, [f"{found.kind}: {found.detail}", *found.notes], toolchain)
        return found

    def _failure(self, name: str, cases: Mapping[str, Recording]) -> Replayed | None:
        result = replay(cases, self.config, runs=self.runs).get(name)
        return result if result and result.kind else None

    def _reduced(self, case: Recording, failure: Replayed, found: Explanation) -> Reduced | None:
        if not self.reduces:
            return None
        call, config = case.calls[failure.call], self.config
        graph = case.graph().with_state(case.state_before(failure.call)).at(call.sizes)
        inputs = arrays(call.inputs)
        announce("reduce")
        if failure.kind == "wrong value" and has_oneflow():
            actual = attempt(graph, inputs, config)
            if not isinstance(actual, Failure):
                question = (graph, inputs, actual, config)
                culprit = find_culprit(*question, if_ops_agree=_OPS_AGREE, tolerance=case.tolerance)
                found.notes += [str(culprit)] * (culprit.op is not None)
        try:
            reduced = reduce_program(
                graph,
                inputs,
                config.toolchain,
                optimize=config.optimize,
                device=config.device,
                tolerance=case.tolerance,
                keep_values=self.keep_values,
                plain=config.plain,
                disable=config.disable,
            )
        except Error as error:
            sizes = "with fixed sizes, " * bool(call.sizes)
            found.notes.append(f"It is not reduced: {sizes}{error}")
            return None
        if reduced.failure.kind != failure.kind or not self._is_right_on_other(reduced):
            # The reducer compares with eager, which some cases say is wrong.
            found.notes.append("It is not reduced: the search ended at another failure.")
            return None
        return reduced

    def _is_right_on_other(self, reduced: Reduced) -> bool:
        if not self.right:
            return True
        graph, results = reduced.program, attempt(reduced.program, reduced.inputs, self.right)
        return not isinstance(results, Failure) and not wrong_value(
            graph, results, reduced.expected, reduced.tolerance
        )

    def _can_run_script(self, found: Explanation, failure: Replayed) -> bool:
        device = self.config.device
        is_here = failure.stage == "compile" or not (device.ssh or device.emulator or device.key)
        return is_here and found.kind != "time-out" and _WITHOUT_VALUES not in found.notes
