"""A `Recipe` writes one step of a program. A `Draft` gives it random choices and operands."""

from __future__ import annotations

import enum
import functools
import math
import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

import numpy as np

from oneflow_iree.ir.types import Array

T = TypeVar("T")
Shape = tuple[int, ...]

FLOATS = ("float32", "float64")
INTEGERS = ("int64", "int32", "int8", "uint8")
NUMBERS = FLOATS + INTEGERS
ANY = (*NUMBERS, "bool", "float16")
LARGEST_SIZE = 60_000

_DTYPE_SHARES = {"float32": 14, "float64": 2, "int64": 2, "int32": 2}
# Mostly small and odd, but also around and well beyond the sizes of IREE's vectors and tiles.
_SIZES = (1, 1, 2, 2, 3, 3, 3, 4, 4, 5, 5, 6, 7, 8, 9, 12, 16, 17, 32, 33, 50, 64, 130)
_SMALLEST, _LARGEST = 1e-30, 1e7


class Extremes(enum.Flag):
    """The kinds of values that are not ordinary."""

    NONE = 0
    NAN = 1
    INFINITE = 2
    HUGE_OR_TINY = 4
    NOT_FINITE = NAN | INFINITE
    """For a sum, where the order of the terms would decide whether it overflows."""
    ORDERED = INFINITE | HUGE_OR_TINY
    """For an op in which eager drops a NaN."""
    ALL = NAN | INFINITE | HUGE_OR_TINY

    @classmethod
    def of(cls, array: Array) -> Extremes:
        magnitude = np.abs(array.astype(np.float64))
        finite = magnitude[np.isfinite(magnitude) & (magnitude != 0)]
        is_outside = (finite <= _SMALLEST) | (finite >= _LARGEST)
        found = np.isnan(magnitude).any(), np.isinf(magnitude).any(), is_outside.any()
        return cls(sum(int(has) << bit for bit, has in enumerate(found)))


_SPIKES = {
    Extremes.NAN: ("nan",),
    Extremes.INFINITE: ("inf", "-inf"),
    Extremes.HUGE_OR_TINY: ("3e38", "-3e38", "1e20", "-4e9", "1e-36", "-1e-42", "-0.0"),
}


class UnfitError(Exception):
    """The recipe cannot use the values at hand."""


@dataclass(frozen=True)
class Operand:
    """A Python expression and its value. In an f-string it becomes the expression."""

    code: str
    array: Array

    def __str__(self) -> str:
        return self.code

    @property
    def shape(self) -> Shape:
        return tuple(self.array.shape)

    @property
    def rank(self) -> int:
        return int(self.array.ndim)

    @property
    def dtype(self) -> str:
        return str(self.array.dtype.name)

    @property
    def is_float(self) -> bool:
        return self.dtype.startswith("float")

    def cast(self, dtype: str) -> Operand:
        if dtype == self.dtype:
            return self
        if self.is_float and dtype in INTEGERS:
            # A float outside the integer's range has no defined conversion.
            need(bool(np.all(np.abs(self.array) < np.iinfo(dtype).max)))
            need(dtype != "uint8" or self.array.min() >= 0)
        with np.errstate(over="ignore"):
            return Operand(f"{self}.to(flow.{dtype})", self.array.astype(dtype))

    def reshaped(self, shape: Shape) -> Operand:
        if shape == self.shape:
            return self
        return Operand(f"flow.reshape({self}, {shape})", self.array.reshape(shape))


def need(condition: bool) -> None:
    if not condition:
        raise UnfitError


@dataclass
class Draft:
    dice: random.Random
    evaluate: Callable[[str, bool], list[Array]]
    """The results of a step, given whether it is exact. It may be rejected as any step is."""
    values: list[Operand] = field(default_factory=list)
    """The inputs in use and the results of the steps, oldest first."""
    leaves: dict[str, tuple[str, Array]] = field(default_factory=dict)
    """The NumPy expression and the value of each input (`x`) and weight (`w`) that was asked for.

    An input that a step changes in place is a `u`, and a weight that it changes is state, `s`.
    """
    focus: Operand | None = None
    """The value that the next step continues from, unless the program has no step yet."""
    spikes: Extremes = Extremes.NONE
    """What a few elements of a new operand may be, unless its recipe asks for a range."""

    def choice(self, *options: T) -> T:
        return self.dice.choice(options)

    def chance(self, probability: float = 0.5) -> bool:
        return self.dice.random() < probability

    def between(self, low: int, high: int) -> int:
        """Both ends are included."""
        need(low <= high)
        return self.dice.randint(low, high)

    def number(self, low: float = -2, high: float = 2) -> float:
        return round(self.dice.uniform(low, high), 2)

    def size(self) -> int:
        return self.choice(*_SIZES)

    def shape(self, rank: int) -> Shape:
        most = self.choice(300, 3000, LARGEST_SIZE // 3)
        while math.prod(shape := tuple(self.size() for _ in range(rank))) > most:
            pass
        return shape

    def factored(self, size: int, rank: int) -> Shape:
        """A shape with `size` elements."""
        need(rank > 0 or size == 1)
        shape = [1] * rank
        for factor in _prime_factors(size):
            shape[self.dice.randrange(rank)] *= factor
        return tuple(shape)

    def axis(self, x: Operand) -> int:
        return self.between(0, x.rank - 1)

    def axes(self, x: Operand) -> list[int]:
        return sorted(self.dice.sample(range(x.rank), self.between(1, x.rank)))

    def dtype(self, among: Sequence[str] = ANY) -> str:
        return self.dice.choices(among, [_DTYPE_SHARES.get(name, 1) for name in among])[0]

    def operand(self, dtypes: Sequence[str] = FLOATS, least: int = 0, most: int = 5) -> Operand:
        """The value in focus, converted to one of `dtypes` and to a rank from `least` to `most`."""
        rank = self.choice(*(r for r in (0, 1, 1, 2, 2, 2, 3, 3, 4, 4, 5) if least <= r <= most))
        if (x := self.focus) is None:
            return self.new(self.shape(rank), self.dtype(dtypes), is_weight=self.chance(0.05))
        if x.dtype not in dtypes:
            x = x.cast(self.dtype(dtypes))
        return x if least <= x.rank <= most else x.reshaped(self.factored(x.array.size, rank))

    def other(self, shape: Sequence[int], dtype: str) -> Operand:
        """A value of this type. It is often one that exists, so that values are shared."""
        known = [x for x in self.values if x.shape == tuple(shape) and x.dtype == dtype]
        if known and self.chance(0.6):
            return self.choice(*known)
        return self.new(shape, dtype, is_weight=self.chance(0.3))

    def broadcastable(self, x: Operand, dtype: str | None = None, grows: bool = True) -> Operand:
        """A value that broadcasts with `x`: to its shape, unless it `grows`."""
        shape = list(x.shape)
        if self.chance():
            shape = [1 if self.chance(0.3) else size for size in shape[self.between(0, x.rank) :]]
            if grows and self.chance(0.4):
                full = zip(shape, x.shape[x.rank - len(shape) :], strict=True)
                shape = [self.between(1, 5) if own == 1 else size for size, own in full]
                shape = [3, *shape] if len(shape) == x.rank < 4 else shape
        return self.other(shape, dtype or x.dtype)

    def weight(self, shape: Sequence[int], dtype: str, low: float = -1, high: float = 1) -> Operand:
        """A weight for a layer. Now and then it is made an input instead."""
        return self.new(shape, dtype, low, high, is_weight=self.chance(0.8))

    def indices(self, shape: Sequence[int], bound: int, low: int = 0) -> Operand:
        """Integers from `low` up to `bound`. Those of an earlier step are used where they fit."""
        for x in self.values:
            fits = x.shape == tuple(shape) and x.dtype == "int64"
            if fits and low <= x.array.min() <= x.array.max() < bound:
                return x
        return self.new(shape, "int64", low, bound, is_weight=self.chance(0.3))

    def written(self, shape: Sequence[int], dtype: str, is_state: bool) -> Operand:
        """For this step to change in place. No other step reads it."""
        x = self.new(shape, dtype)
        name = f"{'s' if is_state else 'u'}{x.code[1:]}"
        self.leaves[name] = self.leaves.pop(x.code)
        return Operand(name, x.array)

    def new(
        self,
        shape: Sequence[int],
        dtype: str,
        low: float | None = None,
        high: float | None = None,
        is_weight: bool = False,
    ) -> Operand:
        need(math.prod(shape) <= LARGEST_SIZE)
        kinds = [x for x in _SPIKES if x in self.spikes and low is None and dtype in FLOATS]
        if low is not None:
            draw = "uniform" if dtype.startswith("float") else "integers"
        elif dtype.startswith("float") and self.chance(0.9):
            draw, low, high = "uniform", -2, 2
        else:  # Whole numbers have ties and zeros.
            bound = 2 if dtype == "bool" else self.choice(4, 9, 100) if dtype in INTEGERS else 4
            draw, low, high = "integers", 0 if dtype in ("bool", "uint8") else -bound, bound
        seed, shape = self.dice.randrange(10**6), tuple(shape)
        array = getattr(np.random.default_rng(seed), draw)(low, high, shape).astype(dtype)
        code = f'rng({seed}).{draw}({low}, {high}, {shape}).astype("{dtype}")'
        if kinds and shape and self.chance(0.7):
            places = [self.dice.randrange(array.size) for _ in range(self.between(1, 3))]
            values = {place: self.choice(*_SPIKES[self.choice(*kinds)]) for place in places}
            array.put([*values], [*map(float, values.values())])
            listed = ", ".join(f"{place}: {value}" for place, value in values.items())
            listed = listed.replace("nan", "np.nan").replace("inf", "np.inf")
            code = f"spiked({code}, {{{listed}}})"
        name = f"{'w' if is_weight else 'x'}{len(self.leaves)}"
        self.leaves[name] = code, array
        return Operand(name, array)


@dataclass(frozen=True)
class Recipe:
    name: str
    write: Callable[[Draft], str]
    """Returns "STATEMENT; ...; EXPRESSION". The statements, if any, may change only `t` and what
    `Draft.written` gave, and may define functions."""
    share: float
    """How often it is chosen. It is about the number of op types that the recipe covers."""
    is_exact: bool
    """Whether every correct implementation gives the same bits for the same operands."""
    extremes: Extremes = Extremes.NONE
    """What its operands and results may hold. On the others eager cannot be trusted."""


RECIPES: list[Recipe] = []


def recipe(
    share: float, *, exact: bool = False, extremes: Extremes = Extremes.NONE
) -> Callable[[Callable[[Draft], str]], Recipe]:
    def register(write: Callable[[Draft], str]) -> Recipe:
        RECIPES.append(Recipe(write.__name__, write, share, exact, extremes))
        return RECIPES[-1]

    return register


def with_size(shape: Sequence[Any], axis: int, size: Any) -> tuple[Any, ...]:
    return (*shape[:axis], size, *shape[axis + 1 :])


@functools.lru_cache(maxsize=1024)
def _prime_factors(number: int) -> tuple[int, ...]:
    for factor in range(2, math.isqrt(number) + 1):
        if number % factor == 0:
            return (factor, *_prime_factors(number // factor))
    return (number,) if number > 1 else ()
