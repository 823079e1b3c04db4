"""The rule that lowers each op, and what a rule is told about its op."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeAlias, TypeVar

from oneflow_iree.ir import Region, Value
from oneflow_iree.ir.attributes import Attributes
from oneflow_iree.ir.spec import OPS
from oneflow_iree.ir.type_rules import keywords_of
from oneflow_iree.ir.types import TensorType
from oneflow_iree.lowering.builder.generic import elementwise
from oneflow_iree.lowering.builder.scalars import Scalar
from oneflow_iree.lowering.builder.tensors import Size, Tensor

Operand: TypeAlias = "Tensor | list[Tensor] | None"
Results: TypeAlias = "Tensor | Sequence[Tensor | None]"
TensorRule = TypeVar("TensorRule", bound=Callable[..., Results])
ScalarRule = TypeVar("ScalarRule", bound=Callable[..., Scalar])


@dataclass(frozen=True)
class Context:
    """A rule gets this by having a keyword parameter named `context`."""

    attributes: Attributes
    result_types: tuple[TensorType, ...]
    result_shape: Callable[[], list[Size]]
    """That of the first result, as the type rule gives it."""
    is_used: tuple[bool, ...]
    """A rule may give None for a result that nothing uses."""
    operands: Sequence[Value]
    """As they are in the graph, for a rule that asks what produces one."""
    functions: Sequence[tuple[str, Region]] = ()
    """For each of the op's regions, the name of the function that it was lowered to."""


RULES: dict[str, Callable[[Sequence[Operand], Context], Results]] = {}
SCALAR_RULES: dict[str, Callable[..., Scalar]] = {}
"""The functions that `lowers_elementwise` was given, which kernels apply to vectors."""


def lowers(*names: str) -> Callable[[TensorRule], TensorRule]:
    """Register a function from tensors to tensors as the rule for ops.

    It takes the operands in order (None for one that is absent, a list for a list), and then, as
    keyword-only parameters, whichever attributes it needs. Other rules may call it directly.
    """

    def register(rule: TensorRule) -> TensorRule:
        _add(names, lambda operands, context: rule(*operands, **_keywords(rule, context)))
        return rule

    return register


def lowers_elementwise(*names: str) -> Callable[[ScalarRule], ScalarRule]:
    """Register a function of one element of each operand. The operands are broadcast."""

    def register(rule: ScalarRule) -> ScalarRule:
        def lower(operands: Sequence[Operand], context: Context) -> Tensor:
            tensors = [x for x in operands if isinstance(x, Tensor)]
            return elementwise(
                lambda *elements: rule(*elements, **_keywords(rule, context)), *tensors
            )

        _add(names, lower)
        SCALAR_RULES.update(dict.fromkeys(names, rule))
        return rule

    return register


def _keywords(rule: Callable[..., object], context: Context) -> Attributes:
    available = {**context.attributes, "context": context}
    return {name: available[name] for name in keywords_of(rule) & available.keys()}


def _add(names: Sequence[str], rule: Callable[[Sequence[Operand], Context], Results]) -> None:
    for name in names:
        assert name in OPS, f"{name} is not in the op table"
        assert name not in RULES, f"{name} has two rules"
        RULES[name] = rule
