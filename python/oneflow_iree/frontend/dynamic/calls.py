"""Gives formulas to the ops that each call of OneFlow's C++ records.

C++ sees only a trace's own sizes. For the functions that take sizes, `functions` says what the
attributes are. Any other may read its operands' sizes, and does one of two things with them:

- It skips a step where one is 1. So its ops are taken from a trace in which none is.
- It puts a product of them into an op, as a loss does with the count for its mean. That is read
  back by factoring, and counts only where each size has a prime factor that nothing else has.

Where a trace's sizes are not so generic, the call holds for those sizes alone: see `coincidences`.
"""

from __future__ import annotations

import math
import operator
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from oneflow_iree.frontend.capture.digests import OF_EQUAL_SHAPES
from oneflow_iree.frontend.capture.importer import TypeInference
from oneflow_iree.frontend.capture.job import Mark, mark
from oneflow_iree.frontend.capture.scalars import TAKING_NUMBERS, numbers_of, with_tensors
from oneflow_iree.frontend.dynamic import scalars
from oneflow_iree.frontend.dynamic.guards import Guard, SizeLog, all_hold
from oneflow_iree.frontend.dynamic.symbols import (
    Number,
    Symbol,
    SymbolicFloat,
    SymbolicInt,
    hint_of,
    share_of_each,
    symbol,
)
from oneflow_iree.frontend.framework import import_oneflow, is_oneflow_tensor
from oneflow_iree.frontend.sources import here, summary_of
from oneflow_iree.ir import Op, Value
from oneflow_iree.ir.attributes import Attributes, attribute_items, map_attributes
from oneflow_iree.ir.graph import formulas_of
from oneflow_iree.ir.sizes import Extent, ShapeGuard, SymExpr, describe_sizes, evaluate, factors_of
from oneflow_iree.ops import OPS
from oneflow_iree.support.errors import Error, Source

_SMALL_PRIMES = 2 * 3
_CLOSE = 1e-12
_DIRECT = ("cat", "to", "half", "float", "double", "int", "long", "bool")


@dataclass(frozen=True)
class Factoring:
    """The sizes that a call may multiply, and the constants that it may multiply them by."""

    atoms: tuple[SymExpr, ...]
    constants: frozenset[int]

    @property
    def names(self) -> frozenset[str]:
        return frozenset().union(*(atom.names for atom in self.atoms))

    def is_unique(self, sizes: Mapping[str, int]) -> bool:
        values = [evaluate(atom, sizes) for atom in self.atoms]
        for index, value in enumerate(values):
            others = [_SMALL_PRIMES, *self.constants, *values[:index], *values[index + 1 :]]
            shared = math.prod(filter(None, others))
            # It divides a power of their product unless it has a prime of its own.
            if value < 1 or pow(shared, value.bit_length(), value) == 0:
                return False
        return True


@dataclass
class _Call:
    name: str
    source: Source = field(default_factory=Source)
    known: Mapping[str, Attributes] | None = None
    """The attributes of its ops, by their names. Without these they are found by factoring."""
    stand_ins: dict[float, Symbol] = field(default_factory=dict)
    constants: set[int] = field(default_factory=set)
    operands: list[Value] = field(default_factory=list)
    unmet: set[object] = field(default_factory=set)
    """The stand-ins that no op has had yet, and the name of an op that must come."""
    is_direct: bool | None = None
    """Its ops are just those that it is named for, so it has taken no short cut."""
    error: Exception | None = None
    has_other_results: bool = False

    @property
    def dynamic_sizes(self) -> list[SymExpr]:
        return formulas_of(self.operands)


class Calls(TypeInference):
    def __init__(self, log: SizeLog) -> None:
        super().__init__()
        self.log = log
        self.depth = 0
        """How many calls are under way. Inside one, nothing is symbolic."""
        self.coincidences: dict[ShapeGuard, Guard] = {}
        """What the trace assumes only because its sizes are not generic."""
        self.at_least_two: dict[SymExpr, None] = {}
        self.factorings: dict[Factoring, None] = {}
        self.uncaught: Exception | None = None
        """What has ended the program."""
        self._waiting: deque[_Call] = deque()
        self._current: _Call | None = None
        self._known_sizes: dict[int, tuple[Any, tuple[Extent, ...]]] = {}

    def sizes(self, tensor: Any) -> tuple[Extent, ...]:
        if not tensor.is_lazy:
            return tuple(tensor.shape)
        if id(tensor) not in self._known_sizes:
            try:
                self._known_sizes[id(tensor)] = tensor, self.value_of(tensor).type.sizes
            except Error as error:
                self.log.fail(error)
        return self._known_sizes[id(tensor)][1]

    def hints(self, sizes: Sequence[Extent]) -> tuple[int, ...]:
        return tuple(map(self.log.hint, sizes))

    def run(
        self,
        name: str,
        function: Callable[..., Any],
        args: Sequence[Any],
        kwargs: Mapping[str, Any] | None = None,
        *,
        known: Mapping[str, Attributes] | None = None,
        must_record: str = "",
    ) -> Any:
        """Call C++. A symbol among the arguments is fixed, unless the function takes numbers."""
        call = _Call(name, here(), known, unmet={must_record} if must_record else set())
        tensors = []

        def plain(value: Any, is_nested: bool = False) -> Any:
            if isinstance(value, tuple | list):
                items = [plain(item, True) for item in value]
                if all(map(operator.is_, items, value)):
                    return value
                return items if isinstance(value, list) else tuple(items)
            if type(value) is slice:
                return slice(*plain([value.start, value.stop, value.step]))
            if isinstance(value, Symbol) and value.log is self.log:
                if not is_nested and (name in TAKING_NUMBERS or name == "constant"):
                    call.stand_ins[number := scalars.stand_in(value, len(call.stand_ins))] = value
                    return number
                value.fixed(f"OneFlow's {name.strip('_')} needs a constant there")
            if is_oneflow_tensor(value):
                tensors.append(value)
            elif isinstance(value, int):
                call.constants.add(abs(hint_of(value)))
            return hint_of(value)

        args, kwargs = [*map(plain, args)], {key: plain(x) for key, x in (kwargs or {}).items()}
        call.unmet.update(call.stand_ins)
        call.constants.update(size for x in tensors if not x.is_lazy for size in x.shape)
        lazy = [tensor for tensor in tensors if tensor.is_lazy]
        if not (lazy or known or call.stand_ins):
            return self.inside(function, args, kwargs)
        lazy = lazy or [import_oneflow()._C.constant((1,), 0, dtype=import_oneflow().int64)]
        self._waiting.append(call)
        for tensor in lazy:
            mark(Mark.CALL, tensor)
        try:
            result = self.inside(function, args, kwargs)
            call.has_other_results = _holds_numbers(result)
            return result
        except Exception as error:
            call.error = None if isinstance(error, TypeError) else error
            raise
        finally:
            mark(Mark.RETURN, lazy[0])

    def inside(
        self, function: Callable[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any]
    ) -> Any:
        self.depth += 1
        try:
            return function(*args, **kwargs)
        finally:
            self.depth -= 1

    def visit(self, kind: Mark | None, message: Any, op: Op | None) -> None:
        if kind is Mark.CALL:
            self._current = self._current or self._waiting.popleft()
            self._current.operands.append(self.importer.marked_by(message))
        elif kind is Mark.RETURN and self._current:
            self._close(self._current)
            self._current = None
        elif op:
            self.log.follow(op)
            call = self._current or _Call(op.name, op.source, operands=op.operands)
            ops = [op] if kind or self._is_untyped(call, op) else self._with_formulas(call, op)
            for own in ops:
                for condition, reason in self.add(own).items():
                    self._require(condition, reason, own)

    def _require(self, condition: ShapeGuard, reason: str, op: Op) -> None:
        if self.log.has_guessed or all_hold([condition], self.log.hints):
            self.log.add(condition, reason, op.source)
            return
        self.log.add(condition.negated(), reason, op.source)
        self.log.note(
            f"with dynamic sizes, 'oneflow.{op.name}' needs {condition}, but it has "
            f"{describe_sizes(self.log.hints)}{reason and f': {reason}'}",
            op.source,
        )

    def _is_untyped(self, call: _Call, op: Op) -> bool:
        """What is made from a value without a type has none either."""
        if failure := self.failure_among(call.operands):
            self.failures.update(dict.fromkeys(op.results, failure))
        return bool(failure) or op.name not in OPS or any(x in self.failures for x in op.operands)

    def _close(self, call: _Call) -> None:
        if not (sizes := call.dynamic_sizes) and not call.unmet:
            return
        name = call.name.strip("_")
        if (error := call.error) and error is self.uncaught:
            # It may be for these sizes only, so it must not become a failure of the whole path.
            cause = error.diagnostics[0].message if isinstance(error, Error) else summary_of(error)
            self.log.note(cause, call.source)
        elif error:
            problem = f"the program catches an error of {name}, which may depend on a dynamic size"
            self.log.note(f"{problem}; test the sizes instead", call.source)
        elif call.unmet & call.stand_ins.keys():
            problem = f"{name} cannot compute with a dynamic size here"
            self.log.note(f"{problem}; give it a tensor, such as flow.full((), n)", call.source)
        elif call.unmet or call.has_other_results:
            given = (x for xs in (call.known or {}).values() for x in attribute_items(xs))
            self._hold(call, [*sizes, *(x for x in given if isinstance(x, SymExpr))])
        elif call.known is None and not call.is_direct:
            atoms = [atom for size in sizes for atom in factors_of(size)]
            self.at_least_two.update(dict.fromkeys(atoms))
            self._hold(call, [atom for atom in atoms if self.log.hint(atom) < 2])

    def _hold(self, call: _Call, sizes: Sequence[SymExpr]) -> None:
        reason = f"what OneFlow's {call.name.strip('_')} does at other sizes cannot be followed"
        for size in sizes:
            condition = ShapeGuard(size, "==", self.log.hint(size))
            self.coincidences.setdefault(condition, Guard(condition, reason, call.source))

    def _with_formulas(self, call: _Call, op: Op) -> list[Op]:
        """Rewrite `op`. Returns it, after any new ops that it reads."""
        call.unmet.discard(op.name)
        self._note_short_cuts(call, op)
        if call.known is not None:
            op.attributes |= call.known.get(op.name, {})
        elif call.dynamic_sizes:
            op.attributes |= self._sizes_in(call, op)
        given = numbers_of(op)
        numbers = {role: self._number(call, number) for role, number in given.items()}
        if not any(isinstance(number, Symbol) for number in numbers.values()):
            return [op]
        if ops := with_tensors(op, numbers, scalars.as_value):
            call.unmet -= {x for x in call.stand_ins if {x, -x, 1 / x} & set(given.values())}
        else:
            self._hold(call, call.dynamic_sizes)
        return ops or [op]

    def _note_short_cuts(self, call: _Call, op: Op) -> None:
        types = [x.type for x in op.operands]
        takes_sizes = any(kind.takes_formulas for kind in OPS[op.name].attributes.values())
        is_coincidence = op.name in OF_EQUAL_SHAPES and len({x.sizes for x in types}) > 1
        is_plain = call.name in (op.name, *_DIRECT, *TAKING_NUMBERS)
        call.is_direct = (
            call.is_direct is not False and is_plain and not (takes_sizes or is_coincidence)
        )
        if call.name == "einsum" and op.name == "reduce_sum":
            summed = (types[0].sizes[axis] for axis in op.attributes["axis"])
            conditions = (ShapeGuard(size, "!=", 1) for size in summed if isinstance(size, SymExpr))
            self.imported.skipped[op] = tuple(conditions)

    def _sizes_in(self, call: _Call, op: Op) -> Attributes:
        kinds = OPS[op.name].attributes
        given = {
            x: op.attributes[x] for x in op.attributes if x in kinds and kinds[x].takes_formulas
        }
        if op.name not in ("slice", "slice_update", "narrow"):
            return map_attributes(lambda number: self._factored(call, number), given)
        # A bound may have been counted from the end, so a dynamic axis must be taken whole.
        sizes = op.operands[0].type.sizes
        if op.name == "narrow":
            cuts = [(sizes[op.attributes["dim"]], given["start"], given["length"])]
        else:
            cuts = list(zip(sizes, given["start"], given["stop"], strict=False))
        ends: list[Extent] = []
        for size, start, end in cuts:
            ends.append(end if isinstance(size, int) else self._factored(call, end))
            if isinstance(size, SymExpr) and (start, ends[-1]) != (0, size):
                self._hold(call, [size])
        return {"length": ends[0]} if op.name == "narrow" else {"stop": tuple(ends)}

    def _factored(self, call: _Call, number: Any) -> Any:
        """The product of sizes that a whole number stands for."""
        sizes = call.dynamic_sizes
        atoms = tuple(dict.fromkeys(atom for size in sizes for atom in factors_of(size)))
        values = self.hints(atoms)
        if number < 1 or all(value < 1 or number % value for value in values):
            return number
        static = {abs(size) for x in call.operands for size in x.type.shape} | call.constants
        static |= {abs(k) for size in sizes if len(size.terms) == 1 for _, k in size.terms}
        factoring = Factoring(atoms, frozenset(static))
        self.factorings[factoring] = None
        if call is not self._current or not factoring.is_unique(self.log.hints):
            self._hold(call, sizes)
            self.log.has_guessed = True
            # Any guess is right at these sizes, and a good one keeps later guards general.
            return next((x for x in sizes if self.log.hint(x) == number), number)
        found: Extent = 1
        number = int(number)
        for atom, value in zip(atoms, values, strict=True):
            while number % value == 0:
                found, number = found * atom, number // value
        return found * number

    def _number(self, call: _Call, number: float) -> Number:
        if abs(number) in call.stand_ins:
            given = call.stand_ins[abs(number)]
            return given if number > 0 else -given
        for stand_in, given in call.stand_ins.items():
            if number == 1 / stand_in:  # So OneFlow divides in place.
                return SymbolicFloat("truediv", (1, given), 1 / (given.hint or math.inf))
        is_literal = call.known is not None or call.name in TAKING_NUMBERS
        if is_literal or number <= 0 or not call.dynamic_sizes:
            return number
        # A count, the 1/count of a mean, or the correction of a variance.
        for form, count in enumerate((number, 1 / number, number / (number - 1 or math.inf))):
            if 2 <= count < 2**53 and math.isclose(count, round(count), rel_tol=_CLOSE * count):
                found = symbol(self.log, self._factored(call, round(count)))
                if isinstance(found, SymbolicInt):
                    # As in C++, this division by 0 gives an infinity.
                    operands = found, symbol(self.log, found.formula - 1)
                    correction = SymbolicFloat("truediv", operands, number)
                    return (found, share_of_each(found), correction)[form]
        return number


def _holds_numbers(result: object) -> bool:
    if isinstance(result, tuple | list):
        return any(map(_holds_numbers, result))
    return isinstance(result, int | float)
