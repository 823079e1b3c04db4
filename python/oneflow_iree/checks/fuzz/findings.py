"""Groups the failures that come from one bug, and reduces one program for each group."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from oneflow_iree.checks.fuzz.checking import Outcome
from oneflow_iree.checks.fuzz.gradients import WRONG_RULE, BackwardCall, LeftOutError
from oneflow_iree.checks.fuzz.script import Script
from oneflow_iree.checks.gradients.rules import Disagreement
from oneflow_iree.checks.reduce import Failure, reduce_program, write_reproducers
from oneflow_iree.checks.reduce.reproducers import without_folders
from oneflow_iree.checks.running import to_linalg
from oneflow_iree.compiler.config import Config
from oneflow_iree.frontend import import_oneflow, trace
from oneflow_iree.support.errors import Error
from oneflow_iree.support.files import write_bytes
from oneflow_iree.support.worker import announce


@dataclass(frozen=True)
class Reduction:
    ops: tuple[str, ...] = ()
    failure: Failure | None = None
    """None if it could not be reduced."""
    notes: tuple[str, ...] = ()


@dataclass
class Finding:
    failure: Failure
    scripts: list[Script]
    """The first is the one that was reduced."""
    reduction: Reduction = field(default_factory=Reduction)
    folder: Path | None = None

    def explains(self, failure: Failure, ops: frozenset[str]) -> bool:
        """Whether a program fails alike, and contains all the ops that this bug needs."""
        has_rule = any(x.signature.startswith(WRONG_RULE) for x in (failure, self.failure))
        if self.reduction.failure is None or has_rule:
            return failure.signature == self.failure.signature
        return failure.is_like(self.failure) and ops.issuperset(self.reduction.ops)

    def is_same(self, other: Finding) -> bool:
        """Whether both reduced to one message, or else to the same ops."""
        ours, theirs = self.reduction, other.reduction
        if ours.failure is None or theirs.failure is None:
            return False
        # Different crashes can have the same message, so their ops must match too.
        is_told_by_ops = ours.failure.kind == "crash"
        has_same_ops = set(ours.ops) == set(theirs.ops)
        return ours.failure.signature == theirs.failure.signature and (
            has_same_ops or not is_told_by_ops
        )


def merge(outcomes: Iterable[Outcome], reduce: Callable[[Script], Reduction]) -> list[Finding]:
    """Small programs come first: they reduce soonest, and then explain the larger ones."""
    findings: list[Finding] = []
    for outcome in sorted(outcomes, key=lambda x: (len(x.ops), x.script.number)):
        if (failure := outcome.failure) is None:
            continue
        known = next((x for x in findings if x.explains(failure, outcome.ops)), None)
        if known is None:
            finding = Finding(failure, [], reduce(outcome.script))
            known = next((x for x in findings if x.is_same(finding)), finding)
            if known is finding:
                findings.append(finding)
        known.scripts.append(outcome.script)
    return findings


def reduce_script(
    script: Script, config: Config, folder: Path, failure: Failure | None = None
) -> Reduction:
    """Runs in a worker. The reproducers go into `folder`."""
    import_oneflow()
    announce("capture", script.name)
    try:
        if script.is_backward:
            call = BackwardCall.of_script(script)
            graph, inputs = call.graph, call.inputs
            if failure and failure.signature.startswith(WRONG_RULE):
                return _of_rule(call.disagreement(), failure, folder)
        else:
            eager, arguments = script.load()
            signature, inputs = arguments.signature, arguments.arrays
            graph = trace(eager, signature.structure, signature.types).program
        # If our passes hang, let them do it here: the "reduce" stage has no overall time limit.
        with suppress(Exception):  # The reducer hits the same error, and reports it.
            to_linalg(graph, replace(config, optimize=script.optimize))
        announce("reduce", script.name)
        reduced = reduce_program(
            graph,
            inputs,
            config.toolchain,
            optimize=script.optimize,
            device=config.device,
            tolerance=script.tolerance,
            keep_values=True,  # The values are random, so there is nothing private in them.
        )
        write_reproducers(reduced, folder)
    except (Error, LeftOutError) as error:
        return Reduction(notes=(f"not reduced: {error}",))
    return Reduction(tuple(reduced.op_names), reduced.failure, reduced.notes)


def _of_rule(found: Disagreement | None, failure: Failure, folder: Path) -> Reduction:
    """No toolchain has a part in it, so the reproducer is the op with eager's gradients."""
    if found is None:
        raise Error("each rule was right when it was tried again")
    folder.mkdir(parents=True, exist_ok=True)
    program = without_folders(found.program)
    write_bytes(folder / "program.mlir", program.text(locations=True).encode())
    np.savez(folder / "inputs.npz", *found.inputs)
    np.savez(folder / "expected.npz", *found.expected)
    return Reduction((program.body.ops()[-1].name,), failure)
