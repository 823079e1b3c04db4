"""Lowers whole programs: their functions, their weights, and each op through its rule."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field

from iree.compiler import ir

from oneflow_iree.ir import Graph, Op, Region, Role, Value
from oneflow_iree.ir.graph import state_of
from oneflow_iree.ir.locations import diagnostics_of, to_location
from oneflow_iree.ir.printer import new_context
from oneflow_iree.ir.sizes import ShapeGuard
from oneflow_iree.ir.types import DYNAMIC, Array, TensorType
from oneflow_iree.lowering.builder import Tensor
from oneflow_iree.lowering.builder.barriers import apart_from_updates
from oneflow_iree.lowering.builder.emit import create
from oneflow_iree.lowering.builder.guards import checking_at_end
from oneflow_iree.lowering.builder.kernels import defining_kernels_in
from oneflow_iree.lowering.builder.processor import lowering_for
from oneflow_iree.lowering.builder.scalars import index_constant
from oneflow_iree.lowering.builder.sizes import require_of_calls, size_of
from oneflow_iree.lowering.builder.tensors import empty, mlir_type
from oneflow_iree.lowering.dynamic_sizes import (
    as_declared,
    input_tensor,
    sizes_of_function,
    with_sizes,
)
from oneflow_iree.lowering.regions import lower_with_regions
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
        text = self.module.operation.get_asm(enable_debug_info=locations, use_local_scope=True)
        return _ALLOCA.sub(_GENERIC_ALLOCA, str(text))


def lower(
    graphs: Sequence[Graph],
    target: Target | None = None,
    works_around: Callable[[str], bool] = lambda _: True,
    finish: Callable[[Graph, ir.Block], None] = lambda *_: None,
) -> Lowered:
    """The default target is any CPU. The backend gives the two hooks, for a module to compile.

    Rules ask `works_around` about a known bug by its name. `finish` may change each function.
    """
    with new_context(), ir.Location.unknown():
        lowered = Lowered(graphs, ir.Module.create(), {})
        with lowering_for(target, works_around), defining_kernels_in(lowered.module):
            functions = [x for graph in graphs for x in _lower_graph(graph, lowered)]
        for function in functions:
            _erase_unused_results(function.block)
            finish(function.graph, function.block)
        try:
            lowered.module.operation.verify()
        except ir.MLIRError as error:
            found = diagnostics_of(error)
            raise Error(
                Diagnostic(f"invalid program: {d.message}", d.source) for d in found
            ) from None
    return lowered


def _lower_graph(graph: Graph, lowered: Lowered) -> Iterator[_Function]:
    weights = Weights(graph, lowered.parameters)
    for name, entry in graph.entries.items():
        yield from _Function(name, entry, graph, weights, lowered).lower(
            lowered.guards.setdefault(name, {})
        )


class _Function:
    """That of an entry point, or of a region inside one."""

    def __init__(
        self, name: str, region: Region, graph: Graph, weights: Weights, lowered: Lowered
    ) -> None:
        self._name, self._region, self.graph = name, region, graph
        self._weights, self._lowered = weights, lowered
        self._tensors: dict[Value, Tensor] = {}
        self._inner: list[_Function] = []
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
        """Returns it with the functions of its regions."""
        self._guards = guards
        problems: dict[str, Diagnostic] = {}
        with ir.InsertionPoint(self.block), self._taking_inputs(), checking_at_end():
            for op in self._region.ops():
                with to_location(op.source):
                    try:
                        self._lower(op)
                    except Error as error:
                        # Carry on, so that one error lists every op that is refused.
                        own = Diagnostic(f"'oneflow.{op.name}' {error}", op.source)
                        is_located = error.diagnostics[0].message.startswith("'oneflow.")
                        for found in error.diagnostics if op.regions or is_located else [own]:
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
        passed = [value for value in self._inputs if not value.type.is_empty]
        arguments = dict(zip(passed, self.block.arguments, strict=True))
        with sizes_of_function(self._region, arguments) as table:
            for value in self._inputs:
                self._tensors[value] = (
                    input_tensor(arguments[value], value.type)
                    if value in arguments
                    else _placeholder(value.type)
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
        elif op.regions:
            found = iter(
                lower_with_regions(op, [self._tensors[x] for x in op.operands], self._outline)
            )
            for x in results:
                self._tensors[x] = _placeholder(x.type) if x.type.is_empty else next(found)
        elif op.name not in (Role.STATE.value, "update_state"):
            conditions = op.verify().conditions
            types = tuple(result.type for result in results)
            is_used = tuple(result.is_used for result in results)
            context = Context(with_sizes(op.attributes), types, is_used)
            groups = ([self._tensors[x] for x in group] for group in op.named_operands.values())
            lowered = RULES[op.name](op.spec.arguments(groups), context)
            if all(x.type.has_known_sizes for x in op.operands):
                for condition, reason in conditions.items():
                    require_of_calls(condition, reason)
            tensors = [lowered] if isinstance(lowered, Tensor) else lowered
            for result, tensor in zip(results, tensors, strict=False):
                if tensor is not None:
                    self._tensors[result] = as_declared(tensor, result.type)


def _erase_unused_results(block: ir.Block) -> None:
    """Rules may leave these behind. Only ops without results have side effects."""
    for op in reversed(list(block.operations)):
        if len(op.results) and not any(True for result in op.results for _ in result.uses):
            op.erase()


def _placeholder(tensor_type: TensorType) -> Tensor:
    """Stands for a tensor that has no elements, or for the result of a refused op."""
    shape = [index_constant(0) if size == DYNAMIC else size_of(size) for size in tensor_type.sizes]
    return empty(shape, tensor_type.dtype)
