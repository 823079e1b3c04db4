"""Shrinks a module of plain linalg, from any frontend, while IREE fails on it in the same way.

There is no eager here. The right results are those of another toolchain, or of this one with its
optimisations off.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import nullcontext, suppress
from dataclasses import dataclass, replace

import numpy as np
from iree.compiler import ir

from oneflow_iree.backend.iree.compilation import compile_module
from oneflow_iree.checks.compare import Tolerance
from oneflow_iree.checks.reduce.failure import Failure, failure_of
from oneflow_iree.checks.reduce.portable import LinalgCall, LinalgCase
from oneflow_iree.compiler.config import Config
from oneflow_iree.ir.attributes import diagnostics_of
from oneflow_iree.ir.printer import new_context
from oneflow_iree.ir.types import Array, TensorType
from oneflow_iree.lowering.module import portable_text
from oneflow_iree.models.inputs import random_array
from oneflow_iree.support import progress
from oneflow_iree.support.errors import CompilerError, Error, ExecutionError
from oneflow_iree.support.files import scratch_folder

_FUNCTIONS = ("func.func", "util.func")
_DTYPES = {f"{kind}{bits}": f"{kind}{bits // 8}" for kind in "fi" for bits in (16, 32, 64)}
_DTYPES |= {"i8": "i1", "i1": "?"}
_BUILDS_NO_DISPATCH = ("arith.constant", "tensor.empty", "linalg.fill", "util.global.load")

_Edit = Callable[["_Module"], None]


@dataclass(frozen=True)
class ReducedLinalg:
    case: LinalgCase
    failure: Failure
    ops_before: int
    op_names: Sequence[str]


def reduce_linalg(
    text: str, inputs: Sequence[Array], config: Config, reference: Config, tolerance: Tolerance
) -> ReducedLinalg:
    """Without `inputs` they are random, as the module's parameters always are."""
    best = _Module(text, list(inputs))
    with scratch_folder() as cache:
        config, reference = (
            replace(x, toolchain=replace(x.toolchain, cache=cache)) for x in (config, reference)
        )
        attempt = functools.partial(_attempt, config, reference, tolerance)
        before = len(best.op_names)
        with progress.step(f"Trying all {before} ops"):
            case, failure = attempt(best)
        if failure is None:
            outcome = "matches the reference"
            if not case.calls:
                outcome = "compiles, and only functions on tensors of fixed sizes can be run"
            elif case.calls[0].expected is None:
                outcome = "compiles and runs, and the reference gives no results to compare"
            raise Error(f"there is nothing to reduce: the module {outcome}")
        tried = {best.text}
        with progress.step(f"Removing ops ({failure.kind})"):
            candidates = best.smaller()
            while smaller := next(candidates, None):
                if smaller.text in tried:
                    continue
                tried.add(smaller.text)
                smaller_case, found = attempt(smaller)
                if found and found.is_like(failure):
                    best, case, failure = smaller, smaller_case, found
                    candidates = best.smaller()
    return ReducedLinalg(case, failure, before, best.op_names)


def _attempt(
    config: Config, reference: Config, tolerance: Tolerance, module: _Module
) -> tuple[LinalgCase, Failure | None]:
    case = LinalgCase(module.text)
    with progress.reported_to(nullcontext):
        try:
            binary = compile_module(case.text, config.iree)
            case = module.case(tolerance)
            with suppress(CompilerError, ExecutionError):  # A failure to run needs no reference.
                right = compile_module(case.text, reference.iree) if case.calls else b""
                pairs = zip(case.calls, case.results(right, reference), strict=True)
                case = replace(case, calls=[replace(x, expected=y) for x, y in pairs])
            problem = case.problem(binary, config)
        except (CompilerError, ExecutionError) as error:
            return case, failure_of(error.kind, error.diagnostics[0].message)
    return case, failure_of("wrong value", problem) if problem else None


class _Module:
    """`inputs` are those of the first public function, which is the one that shrinks."""

    def __init__(self, text: str, inputs: list[Array]) -> None:
        with new_context():
            try:
                self._module = ir.Module.parse(text)
            except ir.MLIRError as error:
                raise Error(f"it is not valid MLIR: {diagnostics_of(error)[0]}") from None
        if not self._public:
            raise Error("the module has no public function")
        types = _tensor_types(self._body.arguments)
        if inputs and types is not None and types != [TensorType.of(x) for x in inputs]:
            raise Error(f"the module's first function takes {', '.join(map(str, types))}")
        self._inputs = inputs or _made_up_inputs(self._body)

    @property
    def text(self) -> str:
        return portable_text(self._module)

    @property
    def op_names(self) -> list[str]:
        ops = (x.operation for f in self._public for x in f.regions[0].blocks[0].operations)
        return [x.name for x in ops if _tensors(x) and x.name not in _BUILDS_NO_DISPATCH]

    def case(self, tolerance: Tolerance) -> LinalgCase:
        parameters = {}
        for op in (x for x in self._top if "initial_value" in x.attributes):
            value, held = str(op.attributes["initial_value"]), op.attributes["type"].value
            if "parameter.named" in value and (found := _tensor_type(held)):
                parameters[value.split('"')[-2]] = _made_up(found, found.size)
        calls = []
        for index, function in enumerate(self._public):
            body, name = function.regions[0].blocks[0], function.attributes["sym_name"].value
            outputs = _tensor_types(list(body.operations)[-1].operands)
            if outputs is not None and _tensor_types(body.arguments) is not None:
                inputs = _made_up_inputs(body) if index else self._inputs
                calls.append(LinalgCall(name, inputs, outputs, None, tolerance))
        return LinalgCase(self.text, parameters, calls)

    def smaller(self) -> Iterator[_Module]:
        """The most promising first. Each is valid, and has fewer ops or results."""
        for edit in self._edits():
            copy = _Module(self.text, [*self._inputs])
            with copy._module.context, ir.Location.unknown(), suppress(ir.MLIRError):
                edit(copy)
                copy._remove_dead_code()
                copy._module.operation.verify()
                if copy._size < self._size:
                    yield copy

    def _edits(self) -> Iterator[_Edit]:
        if len(self._public) > 1:
            for index in range(len(self._public)):
                yield functools.partial(_Module._keep_function, index=index)
            for index in range(len(self._public)):
                yield functools.partial(_Module._drop_function, index=index)
            return
        places = [
            (position, index)
            for position, op in enumerate(self._ops)
            for index in _tensors(op)
            if op.name not in _BUILDS_NO_DISPATCH
        ]
        # Trying the middle first halves a long chain in one step.
        for place in _spread(places):
            yield functools.partial(_Module._end_at, place=place)
            yield functools.partial(_Module._start_at, place=place)

    def _keep_function(self, index: int) -> None:
        for other in reversed(range(len(self._public))):
            if other != index:
                self._drop_function(other)

    def _drop_function(self, index: int) -> None:
        self._public[index].erase()
        if not index:
            self._inputs = _made_up_inputs(self._body)

    def _end_at(self, place: tuple[int, int]) -> None:
        value, ending = self._ops[place[0]].results[place[1]], self._ops[-1]
        ir.Operation.create(ending.name, operands=[value], ip=ir.InsertionPoint(ending))
        ending.erase()

    def _start_at(self, place: tuple[int, int]) -> None:
        """Integers may be indices, which random values would put out of range."""
        value = self._ops[place[0]].results[place[1]]
        if (found := _tensor_type(value.type)) and found.dtype.kind == "f":
            value.replace_all_uses_with(self._body.add_argument(value.type, ir.Location.current))
            self._inputs.append(_made_up(found, len(self._inputs)))

    def _remove_dead_code(self) -> None:
        for op in reversed(self._ops[:-1]):
            if len(op.results) and not any(True for x in op.results for _ in x.uses):
                op.erase()
        has_values = len(self._inputs) == len(self._body.arguments)
        for index, argument in reversed(list(enumerate(self._body.arguments))):
            if not any(True for _ in argument.uses):
                self._body.erase_argument(index)
                del self._inputs[index : index + has_values]
        self._inputs *= has_values
        function = self._public[0]
        sides = ([x.type for x in side] for side in (self._body.arguments, self._ops[-1].operands))
        function.attributes["function_type"] = ir.TypeAttr.get(ir.FunctionType.get(*sides))
        for name in ("arg_attrs", "res_attrs", "tied_operands"):
            if name in function.attributes:
                del function.attributes[name]
        for op in reversed([x for x in self._top if _is_private(x)]):
            symbol = str(ir.FlatSymbolRefAttr.get(op.attributes["sym_name"].value))
            if not any(symbol in x.get_asm(assume_verified=True) for x in self._top if x != op):
                op.erase()

    @property
    def _size(self) -> tuple[int, ...]:
        return len(self._public), len(self.op_names), len(self._ops[-1].operands)

    @property
    def _top(self) -> list[ir.Operation]:
        return [view.operation for view in self._module.body.operations]

    @property
    def _public(self) -> list[ir.Operation]:
        return [x for x in self._top if x.name in _FUNCTIONS and not _is_private(x)]

    @property
    def _body(self) -> ir.Block:
        return self._public[0].regions[0].blocks[0]

    @property
    def _ops(self) -> list[ir.Operation]:
        return [view.operation for view in self._body.operations]


def _is_private(op: ir.Operation) -> bool:
    return "sym_visibility" in op.attributes and op.attributes["sym_visibility"].value == "private"


def _tensors(op: ir.Operation) -> list[int]:
    return [i for i, x in enumerate(op.results) if isinstance(x.type, ir.RankedTensorType)]


def _tensor_type(found: ir.Type) -> TensorType | None:
    """None for a type that a call cannot be given."""
    if not isinstance(found, ir.RankedTensorType) or not found.has_static_shape:
        return None
    dtype = _DTYPES.get(str(found.element_type))
    return TensorType(tuple(found.shape), np.dtype(dtype)) if dtype else None


def _tensor_types(values: Iterable[ir.Value]) -> list[TensorType] | None:
    types = [_tensor_type(value.type) for value in values]
    return None if None in types else list(filter(None, types))


def _made_up_inputs(body: ir.Block) -> list[Array]:
    return [_made_up(x, seed) for seed, x in enumerate(_tensor_types(body.arguments) or ())]


def _made_up(tensor_type: TensorType, seed: int) -> Array:
    return random_array(tensor_type.shape, tensor_type.dtype, np.random.default_rng(seed))


def _spread(places: Sequence[tuple[int, int]]) -> list[tuple[int, int]]:
    """The middle, then the quarters, and so on."""
    numbered = sorted(enumerate(places, 1), key=lambda pair: -(pair[0] & -pair[0]))
    return [place for _, place in numbered]
