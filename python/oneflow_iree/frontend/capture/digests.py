"""Names each value by what it computes, so that equal parts of two traces can be found."""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Iterable, Mapping

from oneflow_iree.ir import Op, Region, Trait, Value
from oneflow_iree.ir.graph import guard_of

# OneFlow picks the first of each pair where two shapes happen to be equal.
OF_EQUAL_SHAPES = {
    "add_n": "broadcast_add",
    "pow": "broadcast_pow",
    "batch_matmul": "broadcast_matmul",
    "elementwise_maximum": "broadcast_maximum",
    "elementwise_minimum": "broadcast_minimum",
}


def digest(*parts: object) -> bytes:
    return hashlib.blake2b(repr(parts).encode(), digest_size=16).digest()


class Digests:
    """`variable` tells what a weight or a state counts as."""

    def __init__(self, inputs: Mapping[Value, object], variable: Callable[[Op], object]) -> None:
        self.values = {value: digest("input", key) for value, key in inputs.items()}
        self.ops: dict[Op, bytes] = {}
        self.forms: dict[Op, bytes] = {}
        """All that an op does, whatever its operands."""
        self.sizes: dict[str, bytes] = {}
        """Of the op that defines each size which comes from data."""
        self._variable = variable

    @classmethod
    def of(cls, region: Region, variable: Callable[[Op], object]) -> Digests:
        digests = cls({x: index for index, x in enumerate(region.inputs)}, variable)
        digests.add(region.ops())
        return digests

    def add(self, ops: Iterable[Op]) -> None:
        for op in (x for x in ops if x not in self.ops):
            is_variable = op.has(Trait.VARIABLE)
            settings = (
                [guard_of(op)] if op.name == "require_size" else sorted(op.attributes.items())
            )
            form = self.forms[op] = digest(
                OF_EQUAL_SHAPES.get(op.name, op.name),
                self._variable(op) if is_variable else settings,
                [x.type for x in op.results],
                [self.sizes.get(name) for name in sorted(op.size_names)],
                list(map(self._of_region, op.regions)),
            )
            self.ops[op] = own = digest(form, [self.values[x] for x in op.operands])
            self.values.update((x, digest(own, place)) for place, x in enumerate(op.results))
            self.sizes.update(dict.fromkeys(op.defined_sizes, own))

    def _of_region(self, region: Region) -> object:
        inner = Digests({x: index for index, x in enumerate(region.inputs)}, self._variable)
        inner.sizes = dict(self.sizes)
        inner.add(region.ops())
        return list(inner.ops.values()), [inner.values[x] for x in region.outputs]
