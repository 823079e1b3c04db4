"""The dynamic sizes of one call, and whether the program takes them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from oneflow_iree.ir import Graph, Region
from oneflow_iree.ir.graph import formulas_of
from oneflow_iree.ir.sizes import ShapeGuard, SymExpr, describe_sizes, evaluate
from oneflow_iree.ir.types import Array, TensorType
from oneflow_iree.support.errors import Diagnostic, Error, SizeError


def static_program(program: Graph, inputs: Sequence[Array]) -> Graph:
    """The program at the sizes of these inputs."""
    sizes = named_sizes(program.input_types, [TensorType.of(array) for array in inputs])
    return program.at(sizes) if sizes else program


def named_sizes(declared: Sequence[TensorType], given: Sequence[TensorType]) -> dict[str, int]:
    sizes: dict[str, int] = {}
    places: dict[str, str] = {}
    for index, (wanted, found) in enumerate(zip(declared, given, strict=True)):
        if not wanted.admits(found):
            raise Error(f"input {index} is {found}, but the model takes {wanted}")
        for axis, (size, value) in enumerate(zip(wanted.sizes, found.shape, strict=True)):
            if isinstance(size, SymExpr) and (name := size.name):
                place = f"{value} on axis {axis} of input {index}"
                places.setdefault(name, place)
                if sizes.setdefault(name, value) != value:
                    raise Error(f"the size '{name}' is {places[name]}, but {place}")
    return sizes


class SizeRules:
    def __init__(self, entry: Region, conditions: Mapping[ShapeGuard, Diagnostic]) -> None:
        self._inputs = entry.input_types
        self._formulas = formulas_of(entry.values())
        self._conditions = dict(conditions)
        for size in self._formulas:
            refusal = Diagnostic(f"the inputs are too small: a tensor would have the size {size}")
            self._conditions.setdefault(ShapeGuard(size, ">=", 0), refusal)

    def sizes_of(self, given: Sequence[TensorType]) -> dict[str, int]:
        """Refuses those that the program does not take."""
        sizes = named_sizes(self._inputs, given)
        call = f"this call has {describe_sizes(sizes)}"
        try:
            for condition, refusal in self._conditions.items():
                if not condition.holds(sizes):
                    raise SizeError(f"{call}, but {refusal.message}", refusal.source)
        except ZeroDivisionError:
            raise SizeError(f"{call}, at which the program divides a size by zero") from None
        for index, (wanted, found) in enumerate(zip(self._inputs, given, strict=True)):
            if wanted.at(sizes) != found:
                raise SizeError(f"{call}, but input {index} is {found} and not {wanted}")
        return sizes

    def empties_a_tensor(self, sizes: Mapping[str, int]) -> bool:
        return any(evaluate(size, sizes) == 0 for size in self._formulas)
