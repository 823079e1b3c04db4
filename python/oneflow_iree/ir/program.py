"""One function of the oneflow dialect, with the values of its weights."""

from __future__ import annotations

import sys
from collections.abc import Mapping, Sequence
from types import ModuleType
from typing import Any

from iree.compiler import ir

from oneflow_iree.ir.attributes import Attributes, to_mlir, to_mlir_type
from oneflow_iree.ir.graph import PREFIX, Op, Value
from oneflow_iree.ir.locations import to_location
from oneflow_iree.ir.records import Listing, OpRecord, checked
from oneflow_iree.ir.sizes import SymExpr
from oneflow_iree.ir.specialization import listing_at
from oneflow_iree.ir.types import Array, TensorType
from oneflow_iree.support.errors import Error, Source

# The bindings import a dialect's module for each op that they show, unless they once found it.
_BINDINGS = "iree.compiler.dialects.oneflow"
sys.modules.setdefault(_BINDINGS, ModuleType(_BINDINGS))


def new_context(*dialects: str) -> ir.Context:
    """Loading every dialect takes twice as long, and is the default."""
    context = ir.Context(load_on_create_dialects=list(dialects) or None)
    context.allow_unregistered_dialects = True
    context.enable_multithreading(False)
    return context


class Graph:
    """A `func.func` of oneflow ops. `weights` gives the value of each `oneflow.variable`."""

    def __init__(self, listing: Listing) -> None:
        self.name = listing.name
        self.weights: dict[str, Array] = dict(listing.weights)
        # A context of its own, since MLIR frees types and attributes only with their context.
        self._context = new_context("func")
        ops = checked(listing.ops)
        with self._context, ir.Location.unknown():
            self._module = ir.Module.create()
            self._build(listing, ops)

    def _build(self, listing: Listing, ops: list[OpRecord]) -> None:
        inputs, outputs = (
            [to_mlir_type(listing.types[name]) for name in names]
            for names in (listing.inputs, listing.outputs)
        )
        signature = ir.TypeAttr.get(ir.FunctionType.get(inputs, outputs))
        self._function = ir.Operation.create(
            "func.func",
            attributes={"sym_name": to_mlir(self.name), "function_type": signature},
            regions=1,
            ip=ir.InsertionPoint(self._module.body),
        )
        self._block = self._function.regions[0].blocks.append(*inputs)
        values = dict(zip(listing.inputs, self.inputs, strict=True))
        end = ir.InsertionPoint(self._block)
        for op in ops:
            operands = [values[name] for name in op.operands]
            types = [listing.types[name] for name in op.results]
            created = _create(op.name, operands, types, op.attributes, op.source, end)
            values.update(zip(op.results, created.results, strict=True))
        returned = [values[name].mlir for name in listing.outputs]
        self._return = ir.Operation.create("func.return", operands=returned, ip=end)

    @property
    def inputs(self) -> list[Value]:
        return [Value(argument) for argument in self._block.arguments]

    @property
    def outputs(self) -> list[Value]:
        return [Value(operand) for operand in self._return.operands]

    @property
    def input_types(self) -> tuple[TensorType, ...]:
        return tuple(value.type for value in self.inputs)

    @property
    def output_types(self) -> tuple[TensorType, ...]:
        return tuple(value.type for value in self.outputs)

    def ops(self) -> list[Op]:
        return [Op(op.operation) for op in self._block.operations][:-1]

    def variables(self) -> dict[str, TensorType]:
        ops = (op for op in self.ops() if op.name == "variable")
        return {op.attributes["op_name"]: op.result.type for op in ops}

    def formulas(self) -> list[SymExpr]:
        """Each dynamic size that a tensor of the program has."""
        values = (*self.inputs, *(value for op in self.ops() for value in op.results))
        return list(dict.fromkeys(size for value in values for size in value.type.formulas))

    def at(self, sizes: Mapping[str, int]) -> Graph:
        """The static program, for a value of each name."""
        return Graph(listing_at(self.listing(), sizes))

    def check_weights(self) -> None:
        variables = self.variables()
        if missing := [name for name in variables if name not in self.weights]:
            listed = ", ".join(missing[:5]) + (", ..." if len(missing) > 5 else "")
            raise Error(f"{len(missing)} of the program's variables have no value: {listed}")
        for name, expected in variables.items():
            if (found := TensorType.of(self.weights[name])) != expected:
                raise Error(f"the variable '{name}' is {expected}, but its value is {found}")

    def insert(
        self,
        before: Op,
        name: str,
        operands: Sequence[Value],
        types: Sequence[TensorType],
        source: Source | None = None,
        /,
        **attributes: Any,
    ) -> Op:
        """Add an op in front of `before`, with `source` or else that op's own."""
        record = OpRecord(name, ("",) * len(operands), ("",) * len(types), attributes)
        complete = checked([record])[0].attributes
        with self._context:
            place = ir.InsertionPoint(before.mlir)
            return _create(name, operands, types, complete, source or before.source, place)

    def listing(self) -> Listing:
        listing = Listing(self.name, weights=dict(self.weights))
        names: dict[Value, str] = {}

        def define(value: Value) -> str:
            names[value] = str(len(names))
            listing.types[names[value]] = value.type
            return names[value]

        listing.inputs = [define(value) for value in self.inputs]
        for op in self.ops():
            operands = tuple(names[value] for value in op.operands)
            segments = tuple(map(len, op.named_operands.values()))
            results = tuple(map(define, op.results))
            listing.ops.append(
                OpRecord(op.name, operands, results, op.attributes, op.source, segments)
            )
        listing.outputs = [names[value] for value in self.outputs]
        return listing

    def copy(self) -> Graph:
        return Graph(self.listing())

    def text(self, locations: bool = False, weights: bool = False) -> str:
        """Print the function. With `weights`, each variable shows its value as an attribute."""
        shown = self._with_inline_weights() if weights else self
        text = shown._function.get_asm(enable_debug_info=locations, use_local_scope=True)
        return str(text).rstrip("\n") + "\n"

    def _with_inline_weights(self) -> Graph:
        copy = self.copy()
        with copy._context, ir.Location.unknown():
            for op in copy.ops():
                if op.name == "variable" and op.attributes["op_name"] in self.weights:
                    op.mlir.attributes["value"] = to_mlir(self.weights[op.attributes["op_name"]])
        return copy


def _create(
    name: str,
    operands: Sequence[Value],
    types: Sequence[TensorType],
    attributes: Attributes,
    source: Source,
    place: ir.InsertionPoint,
) -> Op:
    with to_location(source):
        operation = ir.Operation.create(
            PREFIX + name,
            results=[to_mlir_type(tensor_type) for tensor_type in types],
            operands=[operand.mlir for operand in operands],
            attributes={key: to_mlir(value) for key, value in attributes.items()},
            ip=place,
        )
    return Op(operation.operation)
