"""Lowers whole programs: their functions, their dynamic sizes, and each op through its rule."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import TypeAlias

from iree.compiler import ir

from oneflow_iree.ir import Graph, Op, Region, Role, Value
from oneflow_iree.ir.attributes import diagnostics_of, map_attributes, to_location
from oneflow_iree.ir.conventions import CallingConvention
from oneflow_iree.ir.graph import formulas_of, guard_of, names_in, state_of
from oneflow_iree.ir.operations import unnamed_size
from oneflow_iree.ir.printer import new_context
from oneflow_iree.ir.sizes import ShapeGuard, SymExpr
from oneflow_iree.ir.type_rules import Inferred
from oneflow_iree.ir.types import DYNAMIC, INT64, Array, TensorType
from oneflow_iree.lowering.aliasing import convention_of, is_only_read
from oneflow_iree.lowering.arena import use_arena
from oneflow_iree.lowering.builder.barriers import force_copy, sized_like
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
from oneflow_iree.lowering.dispatches import skip_reshapes
from oneflow_iree.lowering.named_ops import name_ops
from oneflow_iree.lowering.overwriting import copied, overwrite_safely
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

Path: TypeAlias = tuple[ShapeGuard, ...]
"""The branches on sizes that lead to a region."""
Guards: TypeAlias = dict[tuple[Path, ShapeGuard], Diagnostic]
"""What a call's sizes must satisfy if they take that path, and the error otherwise."""


@dataclass(frozen=True)
class Lowered:
    """A module with a function for each entry point, and the IREE parameters that it names."""

    graphs: Sequence[Graph]
    module: ir.Module
    parameters: dict[str, Array]
    guards: dict[str, Guards] = field(default_factory=dict)
    """For each entry point."""
    conventions: dict[str, CallingConvention] = field(default_factory=dict)
    state: dict[str, Array] = field(default_factory=dict)
    """The first value of each."""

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
        with defining_kernels_in(lowered.module):
            with lowering_for(target, works_around, named_ops):
                for graph in graphs:
                    functions += _lower_graph(graph, lowered, target)
            for function in functions:
                _erase_unused_results(function.block)
                finish(function.graph, function.block)
                if function.overwritten:
                    function.plan_memory()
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


def _lower_graph(graph: Graph, lowered: Lowered, target: Target | None) -> Iterator[_Function]:
    weights = Weights(graph, lowered.parameters)
    prefix = f"{graph.name}/" if len(lowered.graphs) > 1 else ""
    known = graph.variables(Role.STATE).keys() & graph.weights.keys()
    lowered.state.update({prefix + name: graph.weights[name] for name in known})
    # Only in the host's memory can a failed call's writes be undone cheaply.
    is_cpu = target is None or target.is_native_cpu
    for name, entry in graph.entries.items():
        lowered.conventions[name] = called = convention_of(entry, prefix, is_cpu)
        in_place = {x.removeprefix(prefix) for x in called.in_place}
        function = _Function(name, entry, graph, weights, lowered, None, in_place)
        function.overwritten = {x.removeprefix(prefix) for x in called.overwritten}
        yield from function.lower(lowered.guards.setdefault(name, {}), ())


class _Function:
    """The MLIR function of an entry point, or of a region inside one.

    That of a region takes the sizes in `scope` first, and gives its results' dynamic sizes first.
    """

    def __init__(
        self,
        name: str,
        region: Region,
        graph: Graph,
        weights: Weights,
        lowered: Lowered,
        scope: Sequence[str] | None,
        in_place: Collection[str] = (),
    ) -> None:
        self._name, self._region, self.graph = name, region, graph
        self._weights, self._lowered, self._scope = weights, lowered, scope
        self._tensors: dict[Value, Tensor] = {}
        self._inner: list[_Function] = []
        self._in_place = in_place
        self.overwritten: Collection[str] = ()
        self._reads, self._updates = state_of(region)
        self._inputs = [*region.inputs, *(op.result for op in self._reads)]
        inputs, outputs = (
            [mlir_type(value.type) for value in values if not value.type.is_empty]
            for values in (self._inputs, [*region.outputs, *(x.operands[0] for x in self._updates)])
        )
        if scope is None:
            attributes = self._aliases(len(inputs), len(outputs))
        else:
            inputs[:0] = (ir.IndexType.get() for _ in scope)
            outputs[:0] = (ir.IndexType.get() for x in region.output_types for _ in x.formulas)
            attributes = {"sym_visibility": ir.StringAttr.get("private")}
        with ir.InsertionPoint(lowered.module.body):
            self._function = create(
                "func.func",
                (),
                (),
                1,
                sym_name=ir.StringAttr.get(name),
                function_type=ir.TypeAttr.get(ir.FunctionType.get(inputs, outputs)),
                **attributes,
            )
        self.block = self._function.regions[0].blocks.append(*inputs)

    def _aliases(self, input_count: int, output_count: int) -> dict[str, ir.Attribute]:
        """Tells IREE to keep the new value of some state in the memory of the old."""
        read = [x.attributes["op_name"] for x in self._reads if not x.result.type.is_empty]
        new = [x.attributes["op_name"] for x in self._updates if not x.operands[0].type.is_empty]
        arguments: list[dict[str, ir.Attribute]] = [{} for _ in range(input_count)]
        for name in self._in_place:
            result = ir.IntegerAttr.get(
                ir.IndexType.get(), output_count - len(new) + new.index(name)
            )
            arguments[read.index(name) - len(read)]["iree.abi.output"] = result
        listed = ir.ArrayAttr.get(list(map(ir.DictAttr.get, arguments)))
        return {"arg_attrs": listed} if self._in_place else {}

    def lower(self, guards: Guards, path: Path | None) -> list[_Function]:
        """Fills in its body. Returns it, followed by the functions of its regions.

        `path` is None where data decides whether it runs, so that only the module can check it.
        """
        self._guards, self._path = guards, path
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
                        for name in op.defined_sizes:
                            self._sizes.define(name, index_constant(0))
                        self._tensors.update((x, _placeholder(x.type)) for x in op.results)
                    if op.defined_sizes:
                        self._check_sizes()
            outputs = self._outputs()
        with ir.InsertionPoint(self.block):
            create("func.return", outputs)
        if problems:
            raise Error(problems.values())
        return [self, *self._inner]

    def _outputs(self) -> list[ir.Value]:
        region, given = self._region, names_in(self._region.input_types)
        for x in region.output_types if self._scope is None else ():
            if x.is_empty and any(size.names - given for size in x.formulas):
                raise Error(f"the result {x} is always empty, so its size cannot come from data")
        results = [self._tensors[x] for x in region.outputs if not x.type.is_empty]
        for op in (x for x in self._updates if not x.operands[0].type.is_empty):
            # State outlives the call, so it must share no memory with an input or a weight.
            new = self._tensors[op.operands[0]]
            name = op.attributes["op_name"]
            is_own = name in self._in_place or name in self.overwritten
            results.append(new if is_own else self._copied(new))
        formulas = [size for x in region.output_types for size in x.formulas]
        sizes = [] if self._scope is None else list(map(self._sizes.size, formulas))
        return [x.mlir for x in sizes] + [x.mlir for x in results]

    def _outline(self, op: Op, region: Region) -> str:
        name, path = f"{self._name}.region{len(self._inner)}", None
        test = op.operands[0].produced_by("compare_sizes") if op.name == "cond" else None
        if test and self._path is not None:
            guard = guard_of(test)
            path = (*self._path, guard if region is op.regions[0] else guard.negated())
        scope = list(self._sizes.names)
        function = _Function(name, region, self.graph, self._weights, self._lowered, scope)
        self._inner += function.lower(self._guards, path)
        return name

    @contextmanager
    def _taking_inputs(self) -> Iterator[None]:
        """Read the named sizes from the arguments. The module checks them, for any caller."""
        given, scope = list(self.block.arguments), self._scope or ()
        passed = [value for value in self._inputs if not value.type.is_empty]
        arguments = dict(zip(passed, given[len(scope) :], strict=True))
        axes = [
            (size, dimension(argument, axis))
            for value, argument in (arguments.items() if self._scope is None else ())
            for axis, size in enumerate(value.type.sizes)
            if isinstance(size, SymExpr)
        ]
        names = {size.name: found for size, found in reversed(axes) if size.name}
        names |= {name: Scalar(x, INT64) for name, x in zip(scope, given, strict=False)}
        # A table of their own, so that these checks come before all that the other puts in front.
        with SizeTable(names).in_use():
            for size, found in axes:
                if found is not names.get(str(size)):
                    require(found.equals(size_of(size)), f"the axes of size {size} differ")
        table = self._sizes = SizeTable(names)
        self._unchecked = formulas_of(x for op in self._region.ops() for x in op.results)
        self._too_small: dict[ShapeGuard, Diagnostic] = {}
        with table.in_use():
            self._check_sizes()
            for x in self._inputs:
                is_passed = x in arguments
                self._tensors[x] = (
                    _input(arguments[x], x.type) if is_passed else _placeholder(x.type)
                )
            yield
        if self._path is not None:
            conditions = {**table.conditions, **self._too_small}
            self._guards.update({(self._path, x): y for x, y in conditions.items()})

    def _check_sizes(self) -> None:
        """No axis may be negative. This checks those whose names have a value by now."""
        for size in [x for x in self._unchecked if x.names <= self._sizes.names.keys()]:
            self._unchecked.remove(size)
            if not (condition := ShapeGuard(size, ">=", 0)).always_holds:
                problem = f"the inputs are too small: a tensor would have the size {size}"
                self._sizes.check(condition, problem)
                self._too_small[condition] = Diagnostic(problem)

    def _lower(self, op: Op) -> None:
        results = op.results
        if results and all(result.type.is_empty for result in results) and not op.regions:
            if op.operands:
                op.infer()  # It may still refuse them.
            self._tensors.update((result, _placeholder(result.type)) for result in results)
        elif op.name in (Role.CONSTANT.value, Role.PARAMETER.value):
            name = op.attributes["op_name"]
            self._tensors[op.result] = self._weights.load(name, op.result.type, self._function)
        elif op.name == Role.STATE.value:
            self._read_state(op.attributes["op_name"], op.result)
        elif op.name != "update_state":
            inferred = op.verify()
            functions = [(self._outline(op, region), region) for region in op.regions]
            try:
                self._apply_rule(op, inferred, functions)
            except Error as error:
                raise Error(f"'oneflow.{op.name}' {error}", op.source) from None

    def _read_state(self, name: str, old: Value) -> None:
        if not (name in self._in_place or name in self.overwritten or is_only_read(old)):
            self._tensors[old] = self._copied(self._tensors[old])

    def _copied(self, x: Tensor) -> Tensor:
        return copied(x) if self.overwritten else force_copy(x)

    def plan_memory(self) -> None:
        """For an entry point that overwrites its state."""
        skip_reshapes(self.block)
        overwrite_safely(self.block, [x.block for x in self._inner])
        size, conventions = (
            use_arena(self._function, self._lowered.module),
            self._lowered.conventions,
        )
        conventions[self._name] = replace(conventions[self._name], arena_bytes=size)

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
        """Make calls check a type rule's condition."""
        sides = (condition.left, condition.right)
        if condition.names & unnamed.keys():
            if not condition.always_holds:
                left, right = (self._sizes.size_with(side, unnamed) for side in sides)
                problem = f"the sizes of the operands of 'oneflow.{op.name}' do not fit"
                require(compare(left, condition.relation, right), problem)
        else:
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
