"""A program with the values that flow through it in eager, so that any part of it can run alone."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

from oneflow_iree.frontend.interpreter import interpret
from oneflow_iree.ir.records import Listing, OpRecord
from oneflow_iree.ir.types import Array, TensorType


@dataclass(frozen=True)
class Example:
    listing: Listing
    values: Mapping[str, Array]
    """Every value of the listing, by name."""

    is_from_eager: bool = True
    """False where eager cannot run the program: all but the inputs are then made up."""

    @classmethod
    def of(cls, listing: Listing, inputs: Sequence[Array]) -> Example:
        """Run `listing` in eager. Its types become those of the values, so its sizes may change."""
        listing = listing.without_unused_ops()
        values = interpret(listing, inputs)
        types = {name: TensorType.of(value) for name, value in values.items()}
        return cls(replace(listing, name="main", types=types), values)

    @property
    def inputs(self) -> list[Array]:
        return [self.values[name] for name in self.listing.inputs]

    @property
    def expected(self) -> list[Array] | None:
        return [self.values[name] for name in self.listing.outputs] if self.is_from_eager else None

    @property
    def ops(self) -> list[OpRecord]:
        """The ops that compute: all but the variables."""
        return [op for op in self.listing.ops if op.name != "variable"]

    def part(self, ops: Sequence[OpRecord]) -> Example:
        """Just `ops`, given the right value of all that they read.

        What they read stays a weight or an input, as it was, and what the other ops read of theirs
        is an output. Inputs that nothing reads stay. So the compiler meets what it did before.
        """
        defined = {name: None for op in ops for name in op.results}
        others = (op for op in self.ops if op.results[0] not in defined)
        read_by_others = {*self.listing.outputs, *(name for op in others for name in op.operands)}
        read = {name: None for op in ops for name in op.operands if name not in defined}
        unused = set(self.listing.inputs) - read_by_others - read.keys()
        read |= {name: None for name in self.listing.inputs if name in unused}
        constants = self._constants()
        weights = {f"weight{name}": name for name in read if name in constants}
        variables = [OpRecord("variable", (), (x,), {"op_name": key}) for key, x in weights.items()]
        listing = Listing(
            "main",
            inputs=[name for name in read if name not in constants],
            ops=[*variables, *ops],
            outputs=[name for name in defined if name in read_by_others],
            types={name: self.listing.types[name] for name in (*read, *defined)},
            weights={key: self.values[name] for key, name in weights.items()},
        )
        return replace(self, listing=listing)

    def _constants(self) -> set[str]:
        constants: set[str] = set()
        for op in self.listing.ops:
            if constants.issuperset(op.operands):
                constants.update(op.results)
        return constants


def side_by_side(examples: Iterable[Example]) -> Example:
    """One program that runs all of `examples`, unconnected. Its outputs are theirs, in order."""
    joined = Listing("main")
    values: dict[str, Array] = {}
    for index, example in enumerate(examples):
        listing = example.listing
        names = {name: f"{index}.{name}" for name in (*listing.types, *listing.weights)}
        joined.inputs += [names[name] for name in listing.inputs]
        joined.outputs += [names[name] for name in listing.outputs]
        joined.types.update((names[name], each) for name, each in listing.types.items())
        joined.weights.update((names[name], each) for name, each in listing.weights.items())
        joined.ops += [_renamed(op, names) for op in listing.ops]
        values.update((names[name], example.values[name]) for name in listing.types)
    return Example(joined, values)


def _renamed(op: OpRecord, names: Mapping[str, str]) -> OpRecord:
    if op.name == "variable":
        op = replace(op, attributes={"op_name": names[op.attributes["op_name"]]})
    operands, results = (tuple(names[x] for x in group) for group in (op.operands, op.results))
    return replace(op, operands=operands, results=results)
