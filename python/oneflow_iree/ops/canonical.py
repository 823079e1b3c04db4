"""Canonical ops: one `add`, `sub`, `mul`, `div`, `reduce`, `matmul` and `conv`.

OneFlow spells each of these in several ways. A spelling has a declaration and a type rule like any
op, but in place of a lowering it has a rewrite, which the pass `canonicalize` applies before all
others. A number that OneFlow keeps in an attribute becomes an operand: a `constant` of rank 0.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

from oneflow_iree.ir import Builder, Op, Value
from oneflow_iree.ir.attributes import Attributes
from oneflow_iree.ir.spec import OPS

Canonicalizer: TypeAlias = Callable[[Builder, Op], Value]
"""Adds canonical ops that compute the op's result, and returns that."""

CANONICALIZERS: dict[str, Canonicalizer] = {}
"""By the name of the spelling."""


def canonicalizes(*names: str) -> Callable[[Canonicalizer], Canonicalizer]:
    def register(rewrite: Canonicalizer) -> Canonicalizer:
        assert OPS.keys() >= set(names), f"{names} must be defined first"
        CANONICALIZERS.update(dict.fromkeys(names, rewrite))
        return rewrite

    return register


def renamed(name: str, **more: Any) -> Canonicalizer:
    """For a spelling that is the op `name`, with `more` attributes."""
    return lambda builder, op: builder.add(
        name, op.operands, op.result.type, **op.attributes, **more
    )


def add_number(builder: Builder, number: float, like: Value) -> Value:
    """The `constant` holds the number as it is written, and stands for it rounded to the dtype."""
    is_float = isinstance(number, float)
    value = {"floating_value" if is_float else "integer_value": number}
    given = {"shape": (), "dtype": like.type.dtype, "is_floating_value": is_float, **value}
    return builder.add("constant", [], like.type.with_shape(), **given)


def number_in(value: Value) -> float | None:
    """Its number, if it is a `constant` of rank 0."""
    if value.type.rank or not (constant := value.produced_by("constant")):
        return None
    is_float = constant.attributes["is_floating_value"]
    number: float = constant.attributes["floating_value" if is_float else "integer_value"]
    return number


def eager_spelling(
    name: str, attributes: Attributes, ranks: Sequence[int]
) -> tuple[str, Attributes]:
    """The op of OneFlow's that computes a canonical one. `ranks` are those of its operands."""
    rank = max(ranks, default=0)
    if name == "reduce":
        return f"reduce_{attributes['kind']}", {x: attributes[x] for x in ("axis", "keepdims")}
    if name in ("add", "sub", "mul", "div") or (name == "matmul" and rank > 2):
        return f"broadcast_{name}", attributes
    return {"conv": f"conv{rank - 2}d", "saturating_add": "add_n"}.get(name, name), attributes
