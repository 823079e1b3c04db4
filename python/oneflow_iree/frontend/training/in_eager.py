"""A step's gradients and its update on OneFlow's eager tensors, to compare a compiled step with."""

from __future__ import annotations

import operator
from collections import Counter
from collections.abc import Callable, Mapping
from typing import Any

from oneflow_iree.autodiff.terms import Term, building
from oneflow_iree.frontend.framework import import_oneflow, local_part, to_array
from oneflow_iree.frontend.training.settings import Settings
from oneflow_iree.frontend.training.update import updated
from oneflow_iree.ir import Builder, Op, Region
from oneflow_iree.ir.types import TensorType

_OPERATORS: dict[str, Callable[..., Any]] = {
    **{name: getattr(operator, name) for name in ("add", "sub", "mul")},
    "div": operator.truediv,
    "broadcast_equal": operator.eq,
    "broadcast_greater": operator.gt,
    "broadcast_greater_equal": operator.ge,
    "broadcast_less": operator.lt,
}


def update(settings: Settings, state: Mapping[str, Any], gradients: Mapping[str, Any]) -> None:
    """Runs the very ops that a compiled step has, and writes their results into `state`."""
    with import_oneflow().no_grad():
        tensors = [local_part(x) for x in (*state.values(), *gradients.values())]
        region = Region(TensorType.of(to_array(x)) for x in tensors)
        terms = map(Term, region.inputs)
        with building(Builder(region)):
            new = updated(
                settings, *({name: next(terms) for name in x} for x in (state, gradients))
            )
        values = dict(zip(region.inputs, tensors, strict=True))
        uses = Counter(x for op in region.ops() for x in op.operands)
        uses.update(x.value for x in new.values())
        for op in region.ops():
            values[op.result] = _run(op, *(values[x] for x in op.operands))
            uses.subtract(op.operands)
            for done in {x for x in op.operands if not uses[x]}:
                del values[done]
        for name, term in new.items():
            local_part(state[name]).copy_(values[term.value])


def _run(op: Op, *operands: Any) -> Any:
    flow, given = import_oneflow(), op.attributes
    match op.name:
        case "constant":
            number = given["floating_value" if given["is_floating_value"] else "integer_value"]
            return flow.tensor(number, dtype=getattr(flow, given["dtype"].name))
        case "cast":
            return operands[0].to(getattr(flow, given["dtype"].name))
        case "reduce":
            return getattr(flow, given["kind"])(*operands)
    return (_OPERATORS.get(op.name) or getattr(flow, op.name.removeprefix("broadcast_")))(*operands)
