"""What the campaign asks of a worker, and what the worker answers."""

from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from oneflow_iree.checks.fuzz.script import Script
from oneflow_iree.checks.reduce import Failure

Stage = Literal["start", "eager", "capture", "lowering", "toolchain", "run"]


@dataclass(frozen=True)
class Write:
    """Answered by a `Script`."""

    seed: int
    number: int


@dataclass(frozen=True)
class Check:
    """Answered by an `Outcome` for each script."""

    scripts: tuple[Script, ...]


@dataclass(frozen=True)
class Reduce:
    """Answered by a `Reduction`. The reproducers go into `folder`."""

    script: Script
    folder: Path


@dataclass(frozen=True)
class Step:
    """Comes before each step, so that a crash or a hang can be put down to its program."""

    stage: Stage
    number: int | None = None
    detail: str = ""


@dataclass(frozen=True)
class Outcome:
    script: Script
    status: Literal["matched", "failed", "refused", "discarded"]
    cause: str = ""
    """Why it was refused or discarded."""
    failure: Failure | None = None
    ops: frozenset[str] = field(default_factory=frozenset)


@dataclass(frozen=True)
class JointFailure:
    """A module of several programs failed to compile or load, though its parts do not."""

    scripts: tuple[Script, ...]
    failure: Failure


def only_together(failure: Failure) -> Failure:
    note = "only in a module with other programs"
    return Failure(failure.kind, f"{failure.detail} ({note})", f"{failure.signature} ({note})")


@dataclass(frozen=True)
class Reduction:
    ops: tuple[str, ...] = ()
    failure: Failure | None = None
    """None if it could not be reduced."""
    notes: tuple[str, ...] = ()
