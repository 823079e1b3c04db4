"""How a program fails, in a form that tells whether another program fails the same way."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from oneflow_iree.checks.compare import MODEL_TOLERANCE, Tolerance, compare
from oneflow_iree.checks.example import Example
from oneflow_iree.checks.trial import Trial
from oneflow_iree.ir import Graph
from oneflow_iree.ir.records import Listing, listing_of
from oneflow_iree.ir.types import Array
from oneflow_iree.lowering import lower
from oneflow_iree.support.errors import CompilerError, Error, ExecutionError, FailureKind
from oneflow_iree.toolchain import Toolchain

_LONGEST_DETAIL = 500
# What changes in a message as the program shrinks, or from one run to the next.
_INCIDENTAL = (
    (r"\S*/\S*", "PATH"),
    (r"\b(tensor|memref|vector)<.*?>+", r"\1"),
    (r"[%@][\w.$#]+|\b\w*_dispatch_\w*", "NAME"),
    (r"\b0x[0-9a-f]+|-?\d+(\.\d+)?", "N"),
    (r"N((, ?|x)N)+", "N"),
)


@dataclass(frozen=True)
class Failure:
    kind: FailureKind
    detail: str
    signature: str
    """Equal for duplicates: the kind, and the message without its numbers, names and types.

    A wrong value or a time-out has no telling message, so its signature lists the program's ops.
    """

    def __str__(self) -> str:
        return f"{self.kind}: {self.detail}"

    def is_like(self, other: Failure) -> bool:
        """Whether `other`, of a larger or a smaller program, can be the same fault."""
        if self.kind == other.kind == "wrong value":
            return True
        if self.kind == other.kind == "time-out":
            return self.detail.split()[0] == other.detail.split()[0]  # The program that hung.
        return self.signature == other.signature


def find_failure(
    program: Graph,
    inputs: Sequence[Array],
    toolchain: Toolchain,
    *,
    optimize: bool,
    tolerance: Tolerance = MODEL_TOLERANCE,
) -> Failure | None:
    """Compile and run `program`, and compare it with eager. No crash can reach this process.

    A program that we refuse, or that eager cannot run, raises `Error`.
    """
    check_valid(program, toolchain)
    listing = replace(listing_of(program), name="main")
    outcome = attempt(Trial.of(toolchain, optimize=optimize), listing, inputs)
    if isinstance(outcome, Failure):
        return outcome
    return wrong_value(listing, outcome, Example.of(listing, inputs).expected, tolerance)


def check_valid(program: Graph, toolchain: Toolchain) -> None:
    if not all(each.is_static for each in listing_of(program).types.values()):
        raise Error("only a program with fixed sizes can be reduced, and this has dynamic ones")
    program.check_weights()
    lower([program])


def attempt(trial: Trial, listing: Listing, inputs: Sequence[Array]) -> Failure | list[Array]:
    """The results of a valid program, or what kept it from giving any."""
    try:
        lowered = trial.lower(listing)
    except Exception as error:
        return failure_of("crash", f"oneflow-iree raised {type(error).__name__}: {error}", listing)
    try:
        return trial.run_lowered(lowered, listing, inputs)
    except (CompilerError, ExecutionError) as error:
        return failure_of(error.kind, error.diagnostics[0].message, listing)


def wrong_value(
    listing: Listing,
    actual: Sequence[Array],
    expected: Sequence[Array] | None,
    tolerance: Tolerance,
) -> Failure | None:
    for index, (got, wanted) in enumerate(zip(actual, expected or (), strict=False)):
        if problem := compare(got, wanted, tolerance).problem:
            return failure_of("wrong value", f"output {index} {problem}", listing)
    return None


def failure_of(kind: FailureKind, message: str, listing: Listing) -> Failure:
    detail = cause = message.strip().partition("\n")[0][:_LONGEST_DETAIL]
    for pattern, replacement in _INCIDENTAL:
        cause = re.sub(pattern, replacement, cause)
    if kind in ("wrong value", "time-out"):
        cause = " ".join(sorted({op.name for op in listing.ops} - {"variable"}))
    return Failure(kind, detail, f"{kind}: {cause}")
