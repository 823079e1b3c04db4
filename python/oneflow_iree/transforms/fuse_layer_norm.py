"""Recovers layer normalisation from its pieces."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from oneflow_iree.ir import Op, Value
from oneflow_iree.transforms.matching import (
    addends,
    exponent_of,
    factor_of,
    is_fusible,
    is_private,
    number_of,
    orders,
    spans,
    unexpanded,
    unreshaped,
)
from oneflow_iree.transforms.registry import Pass, Stage
from oneflow_iree.transforms.rewrite import Rewriter

PASS = Pass(
    "fuse-layer-norm",
    "Replace the mean, variance, scale and shift of a layer norm by one op.",
    (Stage.FUSION, 40),
    optional=True,
)

_EXPONENTS = {"sqrt": 0.5, "rsqrt": -0.5, "reciprocal": -1.0, "square": 2.0}
_MOST_POWERS = 3


@dataclass(frozen=True)
class _Rows:
    """A tensor, with statistics over its axes from `axis` on."""

    x: Value
    axis: int

    @property
    def sizes(self) -> tuple[int, ...]:
        return self.x.type.shape[self.axis :]

    def fit(self, statistic: Value) -> bool:
        """Whether each row meets its own element of `statistic`."""
        wanted = (*self.x.type.sizes[: self.axis], *[1] * len(self.sizes))
        own = unexpanded(statistic).type.sizes
        return (*[1] * (len(wanted) - len(own)), *own) == wanted


@PASS.rule("mul", "div")
def fuse_layer_norm(rewriter: Rewriter) -> None:
    op = rewriter.op
    for rows, epsilon, gamma in _normalizations(op) if is_fusible(op.result) else ():
        if op.result.type == rows.x.type and is_private(op.result, [rows.x, *gamma]):
            _fuse(rewriter, rows, epsilon, gamma)
            return


def _fuse(rewriter: Rewriter, rows: _Rows, epsilon: float, affine: list[Value]) -> None:
    last = rewriter.op
    while len(affine) < 2 and (user := last.result.only_user) and user.result.type == rows.x.type:
        pairs = addends(user) if affine else orders(user, "mul")
        if not (found := [p for y, p in pairs if y == last.result and spans(p, rows.sizes)]):
            break
        last, affine = user, [*affine, *found]
    rewriter = rewriter.at(last)
    operands = [rows.x, *(rewriter.reshape(parameter, rows.sizes) for parameter in affine)]
    rewriter.replace(
        rewriter.add("layer_normalization", operands, rows.x.type, axis=rows.axis, epsilon=epsilon)
    )


def _normalizations(op: Op) -> Iterator[tuple[_Rows, float, list[Value]]]:
    """Each way to read `op` as deviations, perhaps times gamma, over a standard deviation."""
    is_product = op.name == "mul"
    for numerator, spread in orders(op, op.name):
        variance, exponent = _power(unexpanded(spread))
        epsilon = 0.0
        if variance.producer and (padding := number_of(variance.producer, "add")) is not None:
            variance, epsilon = variance.producer.operands[0], padding
        if exponent != (-0.5 if is_product else 0.5) or not epsilon >= 0:
            continue
        scaled = [(x, [gamma]) for x, gamma in orders(numerator.producer, "mul")]
        for deviations, gamma in [(numerator, []), *scaled]:
            rows = _centered(deviations)
            is_whole = rows and rows.fit(spread) and _variance_of(variance) == rows
            if rows and is_whole and all(spans(x, rows.sizes) for x in gamma):
                yield rows, epsilon, gamma


def as_rms_norm(op: Op) -> tuple[Value, Value, float] | None:
    """The input, the scale and the epsilon, if `op` ends an RMS norm over the last axis."""
    for scaled, gamma in orders(op, "mul"):
        for name, wanted in (("mul", -0.5), ("div", 0.5)):
            for x, spread in orders(scaled.producer, name):
                padded, exponent = _power(unexpanded(spread))
                epsilon = number_of(padded.producer, "add")
                if exponent != wanted or epsilon is None or not padded.producer:
                    continue
                squares, rows = _mean_of(padded.producer.operands[0]), _Rows(x, x.type.rank - 1)
                square = squares.x.producer if squares and squares.axis == rows.axis else None
                if not square or _power_of(square) != 2 or square.operands[0] != x:
                    continue
                fits = op.result.type == x.type and rows.fit(spread) and spans(gamma, rows.sizes)
                if fits and is_private(op.result, [x, gamma]):
                    return x, gamma, epsilon
    return None


def _centered(value: Value) -> _Rows | None:
    """The rows from which `value` has taken their means."""
    if not (difference := value.produced_by("sub")):
        return None
    x, mean = difference.operands
    rows = _mean_of(unexpanded(mean))
    return rows if rows and rows.x == x and rows.fit(mean) else None


def _variance_of(value: Value) -> _Rows | None:
    if op := unreshaped(value).produced_by("var"):
        rows = None if op.attributes["unbiased"] else _trailing(op, op.attributes["dim"])
        centered = rows and _centered(rows.x)
        return centered if rows and centered and centered.axis == rows.axis else rows
    if not (squares := _mean_of(value)):
        return None
    op = squares.x.producer
    rows = _centered(op.operands[0]) if op and _power_of(op) == 2 else None
    return rows if rows and rows.axis == squares.axis else None


def _mean_of(value: Value) -> _Rows | None:
    scaling = unreshaped(value).producer
    if not scaling or (factor := factor_of(scaling)) is None:
        return None
    total = unreshaped(scaling.operands[0]).produced_by("reduce")
    if not total or total.attributes["kind"] != "sum":
        return None
    rows = _trailing(total, total.attributes["axis"])
    return rows if rows and math.isclose(factor * math.prod(rows.sizes), 1, rel_tol=1e-14) else None


def _trailing(reduction: Op, axes: Sequence[int]) -> _Rows | None:
    x, rank = reduction.operands[0], reduction.operands[0].type.rank
    if not rank or not axes:
        return None
    rows = _Rows(x, rank - len(axes))
    are_last = sorted(axis % rank for axis in axes) == list(range(rows.axis, rank))
    return rows if are_last and min(rows.sizes) > 0 else None


def _power(value: Value) -> tuple[Value, float]:
    """`value` as a base and an exponent."""
    total = 1.0
    for _ in range(_MOST_POWERS):
        op = value.producer
        if op is None or (exponent := _power_of(op)) is None:
            break
        value, total = op.operands[0], total * exponent
    return value, total


def _power_of(op: Op) -> float | None:
    if (exponent := exponent_of(op)) is not None:
        return exponent if exponent in _EXPONENTS.values() else None
    if op.name == "mul" and len(set(op.operands)) == 1:
        return 2
    return 1 if factor_of(op) == 1 else _EXPONENTS.get(op.name)
