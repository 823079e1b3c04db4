"""Times engines against each other on a machine whose speed wanders."""

from __future__ import annotations

import math
import statistics
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass


def seconds_of(call: Callable[[], object]) -> float:
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def alternate(
    timers: Sequence[Callable[[], float]], rounds: int, enough_seconds: float = math.inf
) -> list[list[float]]:
    """Each timer's seconds. They take turns, so that a change in load slows them alike.

    No new round starts once they add up to `enough_seconds`.
    """
    samples: list[list[float]] = [[] for _ in timers]
    turns = list(zip(timers, samples, strict=True))
    for _ in range(rounds):
        for timer, seconds in turns:
            seconds.append(timer())
        if sum(map(sum, samples)) >= enough_seconds:
            break
        turns.reverse()  # Nobody always goes first.
    return samples


@dataclass(frozen=True)
class Ratio:
    """The second engine's time over the first's, round by round: its median and its quartiles."""

    median: float
    low: float
    high: float
    first_seconds: float
    second_seconds: float

    @classmethod
    def of(cls, first: Sequence[float], second: Sequence[float]) -> Ratio:
        ratios = [b / a for a, b in zip(first, second, strict=True)]
        low, median, high = statistics.quantiles(ratios, n=4, method="inclusive")
        return cls(median, low, high, statistics.median(first), statistics.median(second))

    def __str__(self) -> str:
        return f"{self.median:.2f} ({self.low:.2f} to {self.high:.2f})"
