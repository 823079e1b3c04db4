"""A program with dynamic sizes, the tasks that a worker takes for it, and what became of it."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from oneflow_iree.checks.reduce import Failure


@dataclass(frozen=True)
class DynamicScript:
    """`source` defines `program`, `inputs(**sizes)`, `dynamic`, `example` and `calls`."""

    seed: int
    number: int
    source: str
    has_branch: bool = False

    @property
    def name(self) -> str:
        return f"fuzz_dynamic_{self.seed}_{self.number}"


@dataclass(frozen=True)
class WriteDynamic:
    """Answered by a `DynamicScript`."""

    seed: int
    number: int


@dataclass(frozen=True)
class CheckDynamic:
    """Answered by a `DynamicOutcome`."""

    script: DynamicScript
    fatal_calls: frozenset[str] = frozenset()
    """The calls, as `call_text` has them, that eager is known not to survive."""


Status = Literal["compiled", "refused", "failed", "discarded"]
Answer = Literal["matched", "refused", "both failed", "not compared", "failed"]


@dataclass
class DynamicOutcome:
    script: DynamicScript
    status: Status
    """What came of compiling it."""
    cause: str = ""
    """Why it was refused or discarded."""
    calls: Counter[tuple[Answer, str]] = field(default_factory=Counter)
    """By what came of them, and why they were refused or not compared."""
    failure: Failure | None = None
    """The first."""


def call_text(sizes: Mapping[str, int]) -> str:
    return ", ".join(f"{name}={size}" for name, size in sizes.items())
