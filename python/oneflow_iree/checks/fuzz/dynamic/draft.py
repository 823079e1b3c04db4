"""A program while it is written. Each line runs in eager at once, on the example's inputs."""

from __future__ import annotations

import copy
import random
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

T = TypeVar("T")

LARGEST_CALL = 1_000_000
MOST_ELEMENTS = 10 * LARGEST_CALL

_SMALL = (2, 2, 2, 3, 3, 4, 4, 5, 7, 8, 8, 10, 16, 32, 64)
_NEAR = (1, 1, 2, 2, 3, 4, 5, 8, 10, 16, 20, 24, 32, 50, 64, 100, 128)
_FAR = (200, 256, 500, 512, 1000, 1024, 2048, 4096, 10_000, 65_536, 100_000, 300_000, 2**19)


class UnfitError(Exception):
    """The step does not suit its operand, or would need too much memory in the largest call."""


@dataclass(frozen=True)
class Number:
    code: str
    most: float
    """An upper bound on its magnitude, over all calls."""


@dataclass(frozen=True)
class Tensor:
    code: str
    most: float
    """An upper bound on its number of elements, over all calls."""
    axes: tuple[int, ...]
    """Those that came from a dynamic axis."""

    def __str__(self) -> str:
        return self.code


@dataclass
class Draft:
    dice: random.Random
    namespace: dict[str, Any]
    tensors: list[Tensor]
    lines: list[str] = field(default_factory=list)
    numbers: list[Number] = field(default_factory=list)
    constants: list[int] = field(default_factory=list)
    """The program may behave otherwise near these sizes."""

    def copy(self) -> Draft:
        """The copy shares the random generator, so that a step that is drawn again differs."""
        parts = {name: copy.copy(x) for name, x in vars(self).items() if name != "dice"}
        return Draft(self.dice, **parts)

    def choice(self, *options: T) -> T:
        return self.dice.choice(options)

    def weighted(self, options: Sequence[tuple[float, T]]) -> T:
        return self.dice.choices(options, [share for share, _ in options])[0][1]

    def chance(self, probability: float) -> bool:
        return self.dice.random() < probability

    def small(self) -> int:
        """A divisor, a factor or a step."""
        self.constants.append(self.choice(*_SMALL))
        return self.constants[-1]

    def bound(self) -> int:
        """A limit on a size: near the example or far from it, round or not."""
        bound = self.choice(*(_NEAR if self.chance(0.6) else _FAR))
        self.constants.append(
            self.dice.randint(bound, 2 * bound - 1) if self.chance(0.25) else bound
        )
        return self.constants[-1]

    def axis(self, x: Tensor) -> int:
        if not x.axes:
            raise UnfitError
        return self.choice(*x.axes)

    def rank(self, x: Tensor) -> int:
        return int(self.value(x.code).ndim)

    def value(self, code: str) -> Any:
        try:
            return eval(code, self.namespace)
        except Exception as error:
            raise UnfitError from error

    def add(self, *lines: str) -> None:
        try:
            exec("\n".join(lines), self.namespace)
        except Exception as error:
            raise UnfitError from error
        self.lines += lines

    def named(self, number: Number) -> Number:
        """As a variable, which later steps may use again."""
        if number.code.isidentifier():
            return number
        name = f"k{len(self.numbers)}"
        self.add(f"{name} = {number.code}")
        self.numbers.append(Number(name, number.most))
        return self.numbers[-1]
