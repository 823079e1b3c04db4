"""Lowers whole programs: their functions, their dynamic sizes, and each op through its rule."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field

from iree.compiler import ir

from oneflow_iree.ir import Graph, Op, Region, Role, Value
from oneflow_iree.ir.attributes import diagnostics_of, map_attributes, to_location
from oneflow_iree.ir.graph import formulas_of, state_of
from oneflow_iree.ir.operations import unnamed_size
from oneflow_iree.ir.printer import new_context
from oneflow_iree.ir.sizes import ShapeGuard, SymExpr
from oneflow_iree.ir.type_rules import Inferred
from oneflow_iree.ir.types import DYNAMIC, Array, TensorType
from oneflow_iree.lowering.builder.barriers import apart_from_updates, sized_like
from oneflow_iree.lowering.builder.emit import create, emit
from oneflow_iree.lowering.builder.guards import checking_at_end
from oneflow_iree.lowering.builder.kernels import defining_kernels_in
from oneflow_iree.lowering.builder.processor import lowering_for
from oneflow_iree.lowering.builder.scalars import Scalar, index_constant
from oneflow_iree.lowering.builder.tensors import (
    Size,
    SizeTable,
    Tensor,
    compare,
    differ,
    dimension,
    empty,
    extent_of,
    mlir_type,
    require,
    require_of_calls,
    size_of,
)
from oneflow_iree.lowering.named_ops import name_ops
from oneflow_iree.lowering.registry import RULES, Context
from oneflow_iree.lowering.weights import Weights
from oneflow_iree.support.errors import Diagnostic, Error
from oneflow_iree.toolchain.target import Target

# Releases spell an alignment in two ways, and each reads only its own or the generic form.
_ALLOCA = re.compile(
    r"^( *%\w+) = memref\.alloca\(\) \{?alignment = (\d+)(?: : i64\})? :", re.MULTILINE
)
_GENERIC_ALLOCA = (
    r'\1 = "memref.alloca"() <{alignment = \2 : i64, operandSegmentSizes = array<i32: 0, 0>}>'
    " : () ->"
)


@dataclass(frozen=True)
class Lowered:
    """A module with a function for each entry point, and the IREE parameters that it names.

    Its functions neither take nor return tensors without elements, which IREE cannot pass. The
    state that one reads follows its inputs, and the state that it updates follows its outputs.
    """

    graphs: Sequence[Graph]
    module: ir.Module
    parameters: dict[str, Array]
    guards: dict[str, dict[ShapeGuard, Diagnostic]] = field(default_factory=dict)
    """For each entry point, what a call's dynamic sizes must satisfy, and the error otherwise."""

    def text(self, locations: bool = False) -> str:
        return portable_text(self.module, locations)


def portable_text(module: ir.Module, locations: bool = False) -> str:
    """As every pinned toolchain reads it."""
    text = module.operation.get_asm(enable_debug_info=locations, use_local_scope=True)
    return _ALLOCA.sub(_GENERIC_ALLOCA, str(text))


def lower(
    graphs: Sequence[Graph],
    target: Target | None = None,
    works_around: Callable[[str], bool] = lambda _: True,
    finish: Callable[[Graph, ir.Block], None] = lambda *_: None,
    *,
    named_ops: bool = False,
) -> Lowered:
    """The default target is any CPU. The backend gives the two hooks, for a module to compile.

    Rules ask `works_around` about a known bug by its name. `finish` may change each function.
    """
    with new_context(), ir.Location.unknown():
        lowered = Lowered(graphs, ir.Module.create(), {})
        functions: list[_Function] = []
        with lowering_for(target, works_around, named_ops), defining_kernels_in(lowered.module):
            for graph in graphs:
                weights = Weights(graph, lowered.parameters)
                for name, entry in graph.entries.items():
                    guards = lowered.guards.setdefault(name, {})
                    functions += _Function(name, entry, graph, weights, lowered).lower(guards)
        for function in functions:
            _erase_unused_results(function.block)
            finish(function.graph, function.block)
            if named_ops:
                name_ops(function.block)
        try:
            lowered.module.operation.verify()
        except ir.MLIRError as error:
            found = diagnostics_of(error)
            raise Error(
                Diagnostic(f"invalid program: {d.message}", d.source) for d in found
            ) from None
    return lowered


class _Function:
    """The MLIR function of an entry point, or of a region inside one."""

    def __init__(
        self, name: str, region: Region, graph: Graph, weights: Weights, lowered: Lowered
    ) -> None:
        self._name, self._region, self.graph = name, region, graph
        self._weights, self._lowered = weights, lowered
        self._tensors: dict[Value, Tensor] = {}
        self._inner: list[_Function] = []
        self._positive = dict.fromkeys(formulas_of(region.values()))
        reads, updates = state_of(region)
        self._inputs = [*region.inputs, *(op.result for op in reads)]
        self._outputs = [*region.outputs, *(op.operands[0] for op in updates)]
        inputs, outputs = (
            [mlir_type(value.type) for value in values if not value.type.is_empty]
            for values in (self._inputs, self._outputs)
        )
        is_entry = region in graph.entries.values()
        with ir.InsertionPoint(lowered.module.body):
            self._function = create(
                "func.func",
                (),
                (),
                1,
                sym_name=ir.StringAttr.get(name),
                function_type=ir.TypeAttr.get(ir.FunctionType.get(inputs, outputs)),
                **({} if is_entry else {"sym_visibility": ir.StringAttr.get("private")}),
            )
        self.block = self._function.regions[0].blocks.append(*inputs)

    def lower(self, guards: dict[ShapeGuard, Diagnostic]) -> list[_Function]:
        """Fills in its body. Returns it, followed by the functions of its regions."""
        self._guards = guards
        problems: dict[str, Diagnostic] = {}
        with ir.InsertionPoint(self.block), self._taking_inputs(), checking_at_end():
            for op in self._region.ops():
                with to_location(op.source):
                    try:
                        self._lower(op)
                    except Error as error:
                        # Carry on, so that one error lists every op that is refused.
                        for found in error.diagnostics:
                            problems.setdefault(found.message, found)
                        self._tensors.update((x, _placeholder(x.type)) for x in op.results)
            outputs = [self._tensors[x] for x in self._outputs if not x.type.is_empty]
            outputs = apart_from_updates(outputs, self.block)
        with ir.InsertionPoint(self.block):
            create("func.return", [x.mlir for x in outputs])
        if problems:
            raise Error(problems.values())
        return [self, *self._inner]

    def _outline(self, region: Region) -> str:
        name = f"{self._name}.region{len(self._inner)}"
        function = _Function(name, region, self.graph, self._weights, self._lowered)
        self._inner += function.lower(self._guards)
        return name

    @contextmanager
    def _taking_inputs(self) -> Iterator[None]:
        """Read the named sizes from the arguments. The module checks them, for any caller."""
        passed = [value for value in self._inputs if not value.type.is_empty]
        arguments = dict(zip(passed, self.block.arguments, strict=True))
        axes = [
            (size, dimension(argument, axis))
            for value, argument in arguments.items()
            for axis, size in enumerate(value.type.sizes)
            if isinstance(size, SymExpr)
        ]
        names = {size.name: found for size, found in reversed(axes) if size.name}
        table = self._sizes = SizeTable(names)
        with table.in_use():
            for size, found in axes:
                if found is not names.get(str(size)):
                    table.check(found, "==", table.size(size), f"the axes of size {size} differ")
            for size in self._positive:
                table.check(table.size(size), ">", 0, f"the size {size} must be positive")
            for x in self._inputs:
                is_passed = x in arguments
                self._tensors[x] = (
                    _input(arguments[x], x.type) if is_passed else _placeholder(x.type)
                )
            yield
        self._guards.update(table.conditions)

    def _lower(self, op: Op) -> None:
        results = op.results
        if results and all(result.type.is_empty for result in results):
            self._tensors.update((result, _placeholder(result.type)) for result in results)
        elif op.name in (Role.CONSTANT.value, Role.PARAMETER.value):
            name = op.attributes["op_name"]
            self._tensors[op.result] = self._weights.load(name, op.result.type, self._function)
        elif op.name not in (Role.STATE.value, "update_state"):
            inferred = op.verify()
            functions = [(self._outline(region), region) for region in op.regions]
            try:
                self._apply_rule(op, inferred, functions)
            except Error as error:
                raise Error(f"'oneflow.{op.name}' {error}", op.source) from None

    def _apply_rule(
        self, op: Op, inferred: Inferred, functions: Sequence[tuple[str, Region]]
    ) -> None:
        unnamed = {
            unnamed_size(index, axis): size
            for index, x in enumerate(op.operands)
            if not x.type.has_known_sizes
            for axis, size in enumerate(self._tensors[x].shape)
        }

        def result_shape() -> list[Size]:
            return [self._sizes.size_with(size, unnamed) for size in inferred.types[0].sizes]

        attributes = map_attributes(
            lambda x: size_of(x) if isinstance(x, SymExpr) else x, op.attributes
        )
        types, is_used = tuple(x.type for x in op.results), tuple(x.is_used for x in op.results)
        groups = ([self._tensors[x] for x in group] for group in op.named_operands.values())
        context = Context(attributes, types, result_shape, is_used, op.operands, functions)
        lowered = RULES[op.name](op.spec.arguments(groups), context)
        tensors = [lowered] if isinstance(lowered, Tensor) else lowered
        for result, tensor in zip(op.results, tensors, strict=False):
            if tensor is not None:
                self._tensors[result] = _as_declared(tensor, result.type)
        for condition, reason in inferred.conditions.items():
            self._require(op, condition, reason, unnamed)

    def _require(
        self, op: Op, condition: ShapeGuard, reason: str, unnamed: Mapping[str, Size]
    ) -> None:
        """Make calls check a type rule's condition. `_taking_inputs` saw to positive sizes."""
        sides = (condition.left, condition.right)
        margin = condition.left - condition.right + (condition.relation == ">=")
        if any(isinstance(side, SymExpr) and side.names & unnamed.keys() for side in sides):
            if not condition.always_holds:
                left, right = (self._sizes.size_with(side, unnamed) for side in sides)
                problem = f"the sizes of the operands of 'oneflow.{op.name}' do not fit"
                require(compare(left, condition.relation, right), problem)
        elif condition.relation not in (">", ">=") or margin not in self._positive:
            require_of_calls(condition, reason)


def _input(argument: ir.Value, tensor_type: TensorType) -> Tensor:
    """IREE would take the argument's sizes from any op that states them, and drop our checks."""
    if tensor_type.formulas:
        own = Tensor.of(argument, TensorType(tensor_type.shape, tensor_type.dtype))
        argument = sized_like(own, argument).mlir
    tensor = Tensor.of(argument, tensor_type)
    return sized_like(tensor, argument) if tensor_type.formulas else tensor


def _as_declared(tensor: Tensor, declared: TensorType) -> Tensor:
    """A rule works out its result's sizes. Where the program spells them otherwise, calls check."""
    if tensor.type == declared:
        return tensor
    error = Error(f"gives {tensor.type}, but its result is declared as {declared}")
    has_formulas = declared.has_known_sizes and bool(tensor.type.formulas or declared.formulas)
    if not has_formulas or (tensor.rank, tensor.dtype) != (declared.rank, declared.dtype):
        raise error
    shape = tuple(map(size_of, declared.sizes))
    for found, wanted in zip(tensor.shape, shape, strict=True):
        if isinstance(found, Scalar) and extent_of(found) is None:
            require(found.equals(wanted), f"the program needs a result of the type {declared}")
        elif differ(found, wanted):
            raise error
    value = tensor.mlir
    if tensor.type.shape != declared.shape:
        value = emit("tensor.cast", [value], mlir_type(declared))
    return Tensor(value, shape, tensor.dtype)


def _erase_unused_results(block: ir.Block) -> None:
    """Rules may leave these behind. Only ops without results have side effects."""
    for op in reversed(list(block.operations)):
        if len(op.results) and not any(True for result in op.results for _ in result.uses):
            op.erase()


def _placeholder(tensor_type: TensorType) -> Tensor:
    """Stands for a tensor that has no elements, or for the result of a refused op."""
    shape = [index_constant(0) if size == DYNAMIC else size_of(size) for size in tensor_type.sizes]
    return empty(shape, tensor_type.dtype)
