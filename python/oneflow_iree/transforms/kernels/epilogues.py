"""Finds the elementwise ops after a layer that its kernel can apply before it stores a result."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from oneflow_iree.ir import Builder, Op, Value
from oneflow_iree.ir.types import FLOAT32
from oneflow_iree.lowering.kernels.epilogue import ACTIVATION_STEPS
from oneflow_iree.ops.attention import GELUS
from oneflow_iree.transforms.rewrite import Rewriter

_BINARY = {
    **dict.fromkeys(("add_n", "broadcast_add", "bias_add", "bias_gelu"), "add"),
    "broadcast_mul": "multiply",
}
_MOST_STEPS = 6
"""Each is written out for every vector of a tile, and IREE limits a dispatch's operands."""


@dataclass
class Chain:
    """A layer, and the ops that follow it, each the only user of the one before."""

    ops: list[Op]
    steps: list[str] = field(default_factory=list)
    operands: list[Value] = field(default_factory=list)
    values: list[float] = field(default_factory=list)

    @classmethod
    def after(cls, layer: Op) -> Chain:
        biases = layer.operands[2:]
        chain = cls([layer], ["add"] * len(biases), biases)
        if layer.result.type.dtype != FLOAT32:
            chain.ops += filter(None, layer.result.users)  # the cast of integer sums
        while len(chain.steps) < _MOST_STEPS and chain._take_next():
            pass
        return chain

    def _take_next(self) -> bool:
        x = self.ops[-1].result
        user = x.only_user
        if user is None or len(user.results) != 1 or user.result.type != x.type:
            return False
        if user.name in ACTIVATION_STEPS:
            self.steps.append(user.name)
            self.values += [user.attributes[name] for name in ACTIVATION_STEPS[user.name]]
        elif other := _other_operand(user, x):
            self.steps.append(_BINARY[user.name])
            self.operands.append(other)
            if user.name == "bias_gelu":
                self.steps.append(GELUS[user.attributes["approximation"]])
        else:
            return False
        self.ops.append(user)
        return True

    def replace(
        self, rewriter: Rewriter, name: str, inputs: Sequence[Value], /, **attributes: Any
    ) -> None:
        """The new op stands where the last one did, but has the layer's source."""
        last = rewriter.at(self.ops[-1])
        result = last.op.result.type
        others = [
            x if x.type == result else last.reshape(x, result.sizes[-1:]) for x in self.operands
        ]
        attributes |= {"steps": self.steps, "step_values": self.values}
        source = self.ops[0].source
        last.replace(
            Builder.in_front_of(last.op, source).add(name, [*inputs, *others], result, **attributes)
        )


def _other_operand(op: Op, x: Value) -> Value | None:
    """If it has the type of `x`, or one value for each channel."""
    if op.name not in _BINARY or len(op.operands) != 2:
        return None
    other = op.operands[op.operands[0] == x]
    is_last_axis = (op.attributes.get("axis", -1) + 1) % x.type.rank == 0
    if not is_last_axis or other.type.dtype != x.type.dtype:
        return None
    *leading, channels = (1, *other.type.sizes)
    is_per_channel = channels == x.type.sizes[-1] and all(size == 1 for size in leading)
    return other if other.type == x.type or is_per_channel else None
