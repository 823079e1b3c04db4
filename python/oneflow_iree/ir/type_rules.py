"""Type rules: the types of an op's results over symbolic sizes, and what its operands must meet.

They are the verifier. A rule takes the type of each operand (None if it is absent, a list for a
list), then by keyword the attributes that it names, or all of them as `attributes`. A region comes
by keyword too, as the types of its inputs and outputs. An elementwise op needs no rule.
"""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import TypeAlias, TypeVar

from oneflow_iree.ir.attributes import Attributes
from oneflow_iree.ir.sizes import Extent, ShapeGuard
from oneflow_iree.ir.spec import OpSpec, Trait
from oneflow_iree.ir.types import BOOL, FLOAT16, FLOAT32, TensorType
from oneflow_iree.support.errors import Error

Rule: TypeAlias = "Callable[..., TensorType | Sequence[TensorType]]"
R = TypeVar("R", bound=Rule)

TYPE_RULES: dict[str, Rule] = {}
_conditions: ContextVar[dict[ShapeGuard, str]] = ContextVar("conditions")


class ShapeError(Error):
    """Sizes that do not fit. Its message has only numbers, so the operands' types are added."""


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
    """`attributes` are complete. An `Error` tells of operands that the op never takes."""
    groups = list(spec.group(operands, segments).values())
    _check_dtypes(spec, groups)
    conditions: dict[ShapeGuard, str] = {}
    token = _conditions.set(conditions)
    try:
        if rule := TYPE_RULES.get(spec.name):
            given = {**attributes, "attributes": attributes}
            keywords = {name: given[name] for name in keywords_of(rule) & given.keys()}
            found = rule(*spec.arguments(groups), **keywords)
        else:
            dtype = BOOL if Trait.PREDICATE in spec.traits else operands[0].dtype
            found = TensorType.sized(broadcast(*(x.sizes for x in operands)), dtype)
    except (IndexError, ValueError, ZeroDivisionError) as error:  # The rule lacks a check.
        raise ShapeError("cannot take these operands with its attributes") from error
    finally:
        _conditions.reset(token)
    types = [found] if isinstance(found, TensorType) else list(found)
    # Ops may share a rule and not all its results, as average and max pools do.
    count = None if any(port.is_list for port in spec.results) else len(spec.results)
    return Inferred(types[:count], conditions)


@functools.cache
def keywords_of(rule: Callable[..., object]) -> frozenset[str]:
    parameters = inspect.signature(rule).parameters.values()
    return frozenset(x.name for x in parameters if x.kind is x.KEYWORD_ONLY)


def _check_dtypes(spec: OpSpec, groups: Sequence[Sequence[TensorType]]) -> None:
    typed = [
        (port.dtype, x) for port, group in zip(spec.operands, groups, strict=True) for x in group
    ]
    for kind, x in typed:
        if kind == "int" and x.dtype.kind not in "iu":
            raise Error(f"needs integer indices, not {x.dtype}")
    shared = [x for kind, x in typed if not kind]
    if Trait.FLOAT in spec.traits and shared[0].dtype.kind != "f":
        raise Error(f"does not support {shared[0].dtype}; cast to a float first")
    # A float16 is computed in float32, so the two mix, as in batch norm.
    if Trait.OURS not in spec.traits and {x.dtype for x in shared} != {FLOAT16, FLOAT32}:
        same_dtype(*shared)


def expect(holds: object, problem: str) -> None:
    """For what no call can change, such as ranks and attributes. Sizes go through `require`."""
    if not holds:
        raise Error(problem)


def require(left: Extent, relation: str, right: Extent, reason: str = "") -> None:
    """If only a call can tell whether the relation holds, it becomes a condition on calls."""
    condition = ShapeGuard(left, relation, right)
    if not isinstance(left - right, int):
        _conditions.get().setdefault(condition, reason)
    elif not condition.holds({}):
        raise ShapeError(f"needs {condition}{reason and f': {reason}'}")


@contextmanager
def or_else(problem: str) -> Iterator[None]:
    """Gives the sizes that are refused in the `with` block a better message."""
    try:
        yield
    except ShapeError:
        raise Error(problem) from None


def same(*sizes: Extent) -> Extent:
    """The plainest spelling of sizes that must be equal."""
    plainest = min(sizes, key=lambda size: 0 if isinstance(size, int) else len(str(size)))
    for size in sizes:
        if size != plainest:
            require(size, "==", plainest)
    return plainest


def same_sizes(*shapes: Sequence[Extent]) -> list[Extent]:
    if len(ranks := dict.fromkeys(map(len, shapes))) > 1:
        raise ShapeError(f"needs one number of axes, not {' and '.join(map(str, ranks))}")
    return [same(*sizes) for sizes in zip(*shapes, strict=True)]


def has_sizes(x: TensorType, *sizes: Extent) -> list[Extent]:
    """Requires them of `x`, and gives their plainest spelling."""
    has_rank(x, len(sizes))
    plainest = []
    for wanted, own in zip(sizes, x.sizes, strict=True):
        with or_else(f"needs the size {wanted} where {x} has {own}"):
            plainest.append(same(wanted, own))
    return plainest


def has_rank(x: TensorType, rank: int) -> None:
    if x.rank != rank:
        raise Error(f"needs a tensor of rank {rank}, not {x}")


def same_dtype(*types: TensorType) -> None:
    if len(dtypes := dict.fromkeys(x.dtype for x in types)) > 1:
        raise Error(f"needs operands of one dtype, not {' and '.join(map(str, dtypes))}")


def broadcast(*shapes: Sequence[Extent]) -> list[Extent]:
    """Only a static 1 is repeated. A dynamic size must equal the others, even when it is 1."""
    rank = max(map(len, shapes))
    axes = zip(*((*[1] * (rank - len(shape)), *shape) for shape in shapes), strict=True)
    with or_else(f"cannot broadcast the shapes {' and '.join(str(list(x)) for x in shapes)}"):
        return [same(*([size for size in sizes if size != 1] or [1])) for sizes in axes]


def stretches_to(x: TensorType, sizes: Sequence[Extent]) -> None:
    """Requires that `x` broadcasts to the sizes, and changes none of them."""
    require(x.rank, "<=", len(sizes), "a broadcast drops no axis")
    for own, wanted in zip(x.sizes[::-1], sizes[::-1], strict=False):
        if own != 1:
            same(own, wanted)


def axis_index(axis: int, rank: int) -> int:
    """An axis that may count from the end, as one that counts from the start."""
    if not -rank <= axis < rank:
        raise Error(f"has the axis {axis}, which a tensor of rank {rank} lacks")
    return axis % rank


def size_at(x: TensorType, axis: int) -> Extent:
    return x.sizes[axis_index(axis, x.rank)]


def with_size(x: TensorType, axis: int, *sizes: Extent) -> TensorType:
    """The type with one axis replaced by any number of others."""
    axis = axis_index(axis, x.rank)
    return x.with_shape(*x.sizes[:axis], *sizes, *x.sizes[axis + 1 :])


def with_an_axis(x: TensorType) -> TensorType:
    """Many ops take a 0-d tensor as a vector of one element."""
    return x if x.rank else x.with_shape(1)


def unchanged(x: TensorType, *_: object) -> TensorType:
    """The rule of an op whose result has its first operand's type."""
    return x


def ceil_div(dividend: Extent, divisor: int) -> Extent:
    return (dividend + divisor - 1) // divisor


def require_static(size: Extent) -> int:
    if not isinstance(size, int):
        raise Error(f"needs a static size where it has {size}; keep that axis static")
    return size
