"""Type rules: the types of an op's results over symbolic sizes, and what those sizes must meet.

A rule takes the type of each operand (None if it is absent, a list for a list), then by keyword the
attributes that it names. A region comes by keyword too, as the types of its inputs and outputs.
An elementwise op needs no rule.
"""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Iterable, Sequence
from contextvars import ContextVar
from dataclasses import dataclass
from typing import TypeAlias, TypeVar

from oneflow_iree.ir.attributes import Attributes
from oneflow_iree.ir.sizes import Extent, ShapeGuard
from oneflow_iree.ir.spec import OpSpec, Trait
from oneflow_iree.ir.types import BOOL, TensorType
from oneflow_iree.support.errors import Error

Rule: TypeAlias = "Callable[..., TensorType | Sequence[TensorType]]"
R = TypeVar("R", bound=Rule)

TYPE_RULES: dict[str, Rule] = {}
_conditions: ContextVar[dict[ShapeGuard, str]] = ContextVar("conditions")


@dataclass(frozen=True)
class Inferred:
    types: list[TensorType]
    """Of every result that the op can have, optional ones too."""

    conditions: dict[ShapeGuard, str]
    """Each with its reason."""


def type_rule(*names: str) -> Callable[[R], R]:
    def register(rule: R) -> R:
        TYPE_RULES.update(dict.fromkeys(" ".join(names).split(), rule))
        return rule

    return register


def infer(
    spec: OpSpec,
    operands: Sequence[TensorType],
    attributes: Attributes,
    segments: Sequence[int] | None = None,
) -> Inferred:
    """`attributes` are complete. An `Error` tells of sizes that the op never takes."""
    conditions: dict[ShapeGuard, str] = {}
    token = _conditions.set(conditions)
    try:
        found = _apply(spec, operands, attributes, segments)
    finally:
        _conditions.reset(token)
    return Inferred([found] if isinstance(found, TensorType) else list(found), conditions)


def _apply(
    spec: OpSpec,
    operands: Sequence[TensorType],
    attributes: Attributes,
    segments: Sequence[int] | None,
) -> TensorType | Sequence[TensorType]:
    if spec.name not in TYPE_RULES:
        dtype = BOOL if Trait.PREDICATE in spec.traits else operands[0].dtype
        return TensorType.sized(broadcast(*(x.sizes for x in operands)), dtype)
    rule, groups = TYPE_RULES[spec.name], spec.group(operands, segments).values()
    given = [
        group if port.is_list else next(iter(group), None)
        for port, group in zip(spec.operands, groups, strict=True)
    ]
    return rule(*given, **{name: attributes[name] for name in _keywords(rule) & attributes.keys()})


@functools.cache
def _keywords(rule: Rule) -> frozenset[str]:
    parameters = inspect.signature(rule).parameters.values()
    return frozenset(x.name for x in parameters if x.kind is x.KEYWORD_ONLY)


def require(left: Extent, relation: str, right: Extent, reason: str = "") -> None:
    condition = ShapeGuard(left, relation, right)
    if not isinstance(left - right, int):
        _conditions.get().setdefault(condition, reason)
    elif not condition.holds({}):
        raise Error(f"needs {condition}{reason and f': {reason}'}")


def same(*sizes: Extent) -> Extent:
    """The plainest spelling of sizes that must be equal."""
    plainest = min(sizes, key=lambda size: 0 if isinstance(size, int) else len(str(size)))
    for size in sizes:
        require(size, "==", plainest)
    return plainest


def same_sizes(*shapes: Iterable[Extent]) -> list[Extent]:
    return [same(*sizes) for sizes in zip(*shapes, strict=True)]


def broadcast(*shapes: Sequence[Extent]) -> list[Extent]:
    """Only a static 1 is repeated. A dynamic size must equal the others, even when it is 1."""
    rank = max(map(len, shapes))
    axes = zip(*((*[1] * (rank - len(shape)), *shape) for shape in shapes), strict=True)
    return [same(*([size for size in sizes if size != 1] or [1])) for sizes in axes]


def with_size(x: TensorType, axis: int, *sizes: Extent) -> TensorType:
    """The type with one axis replaced by any number of others."""
    axis = range(x.rank)[axis]
    return x.with_shape(*x.sizes[:axis], *sizes, *x.sizes[axis + 1 :])


def unchanged(x: TensorType, *_: object) -> TensorType:
    """The rule of an op whose result has its first operand's type."""
    return x


def ceil_div(dividend: Extent, divisor: int) -> Extent:
    return (dividend + divisor - 1) // divisor


def require_static(size: Extent) -> int:
    if not isinstance(size, int):
        raise Error(f"needs a static size where it has {size}; keep that axis static")
    return size
