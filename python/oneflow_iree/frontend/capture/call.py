"""One traced call of a program: which way it branches, and the sizes that it finds in data."""

from __future__ import annotations

import itertools
import math
import re
from collections import ChainMap
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, NoReturn, Protocol

from oneflow_iree.frontend.capture import markers  # noqa: F401
from oneflow_iree.frontend.capture.digests import Digests, digest
from oneflow_iree.frontend.capture.job import add_op
from oneflow_iree.frontend.framework import import_oneflow, to_array
from oneflow_iree.frontend.sources import here, source_of_error, summary_of
from oneflow_iree.ir import Op, Value
from oneflow_iree.ir.sizes import Extent, ShapeGuard
from oneflow_iree.ir.types import BOOL, TensorType
from oneflow_iree.support.errors import Error

USUAL_COUNT = 12
"""The first hint for a size that comes from data. It has the factors that reshapes want."""

_ABOUT_SHAPES = re.compile(r"cannot broadcast|invalid for input of size|must match|same shape")
_COPIES = ("identity", "reshape", "cast")
_MOST_QUESTIONS = 200
ADVICE_ON_PATHS = "use ofi.cond or ofi.while_loop, or flow.where"

_current: ContextVar[TracedCall] = ContextVar("call")


class Sizing(Protocol):
    """What a trace knows of its tensors and their sizes."""

    def resolved(self, tensor: Any) -> tuple[Value, Sequence[Op]]:
        """What a tensor holds now, whatever was written to it, and all the ops so far."""

    def new_size(self, name: str, hint: int) -> Extent:
        """A symbol, or in a trace without symbols the hint."""

    def number(self, size: Extent) -> Any:
        """As the program gets it."""

    def hint(self, size: Extent) -> int:
        """Its value in this trace."""

    def catch_up(self) -> None:
        """Look at all the ops so far, so that what follows is known to come after them."""


@dataclass(frozen=True)
class Path:
    """What a trace assumes where the program asks for a tensor's value."""

    answers: tuple[bool, ...] = ()
    """For its first branches. Any later condition is false."""
    counts: tuple[tuple[str, int], ...] = ()
    """The hints of some of the sizes that come from data."""


SideEffectCheck = Callable[[Callable[..., Any]], AbstractContextManager[object]]


class TracedCall:
    def __init__(
        self,
        sizing: Sizing,
        path: Path,
        is_state: Callable[[Any], bool],
        is_straight: bool = False,
        without_side_effects: SideEffectCheck | None = None,
    ) -> None:
        self.sizing, self.is_state = sizing, is_state
        self.is_straight = is_straight
        """Whether to unroll a loop where that is possible, for a tool that sees into no region."""
        self.asked = 0
        """How many branches on tensors it has taken."""
        self.stand_ins = itertools.count()
        self.reads_by_tensors = itertools.count()
        """Those of the form `x[i]`, where `i` has no axes."""
        self.refusal: Error | None = None
        """Kept, since the program may catch it."""
        self._path, self._counts = path, dict(path.counts)
        self._without_side_effects = without_side_effects or (lambda _: nullcontext())
        self._digests = Digests({}, lambda op: op.attributes["op_name"])
        self._answers: dict[bytes, bool] = {}
        self._sizes: ChainMap[bytes, Extent] = ChainMap()
        self._names: list[str] = []
        self._out_of_scope: set[str] = set()
        self._regions = itertools.count()

    @contextmanager
    def running(self) -> Iterator[None]:
        token = _current.set(self)
        try:
            yield
        except Exception as error:
            if self._names and _ABOUT_SHAPES.search(summary_of(error)):
                raise _with_hints_explained(error) from error
            raise
        finally:
            _current.reset(token)
        if self.refusal:
            raise self.refusal

    def refuse(self, message: str) -> NoReturn:
        self.refusal = self.refusal or Error(message, here())
        raise self.refusal

    def type_of(self, tensor: Any) -> TensorType:
        """With formulas, if the trace has dynamic sizes."""
        return self.sizing.resolved(tensor)[0].type

    def types_of(self, tensors: Sequence[Any]) -> list[TensorType]:
        """As `type_of`. That reads the whole job, which a tensor with values does not need."""
        with import_oneflow()._oneflow_internal.lazy_mode.guard(False):  # No hook sees a read.
            known = [None if x.is_lazy else TensorType.of(to_array(x)) for x in tensors]
        return [own or self.type_of(x) for own, x in zip(known, tensors, strict=True)]

    def decide(self, tensor: Any) -> bool:
        """`bool(tensor)`. Another trace takes the other side."""
        predicate = as_predicate(tensor)
        if (key := self._identity(predicate)) in self._answers:
            return self._answers[key]
        if len(self._sizes.maps) > 1:
            self.refuse(
                "Python branches on a tensor inside a branch or a loop's body; use ofi.cond there"
            )
        if self.asked == _MOST_QUESTIONS:
            self.refuse(f"Python branches on tensors over {self.asked} times; {ADVICE_ON_PATHS}")
        answers = self._path.answers
        answer = self._answers[key] = self.asked < len(answers) and answers[self.asked]
        self.asked += 1
        self.add_op("branch_on", [predicate], (), taken=answer)
        return answer

    def size_from(self, count: Any, usual: int = USUAL_COUNT) -> Any:
        """A tensor with one integer, as a size. A call in which it is negative is refused.

        The trace goes on as if it were `usual`, so that must be a size at which the program works.
        """
        count = count.reshape(()).to(import_oneflow().int64)
        if (key := self._identity(count)) not in self._sizes:
            name, self._sizes[key] = self.new_size(
                self.usual_count(self.sizing.resolved(count)[0]) or usual
            )
            self.add_op("define_size", [count], (), name=name)
        return self.sizing.number(self._sizes[key])

    def usual_count(self, count: Value) -> int | None:
        """The hint of a mask's sum. It is the same wherever the program uses that as a size."""
        total = _without_copies(count).produced_by("reduce_sum")
        if not total or _without_copies(total.operands[0]).type.dtype != BOOL:
            return None
        return min(USUAL_COUNT, math.prod(map(self.hint_of, total.operands[0].type.sizes)))

    def new_size(self, usual: int) -> tuple[str, Extent]:
        self._names.append(name := f"_count{len(self._names)}")
        hint = self._counts.get(name, max(usual, 1))
        return name, hint and self.sizing.new_size(name, hint)

    def require(self, holds: Any, reason: str) -> None:
        """Refuse each call in which a tensor with one element is false."""
        self.add_op("require", [as_predicate(holds)], (), reason=reason)

    def require_equal(self, left: Extent, right: Extent, reason: str) -> None:
        """For two sizes. Python's `==` would make it a branch."""
        if isinstance(left, int) and isinstance(right, int) and left != right:
            raise Error(f"{reason}, but {left} is not {right}")
        if left != right:
            relation = vars(ShapeGuard(left, "==", right))
            self.add_op("require_size", (), (), **relation, reason=reason)

    def add_op(
        self, name: str, operands: Sequence[Any], types: Sequence[TensorType], /, **attributes: Any
    ) -> list[Any]:
        """Record any op of the dialect. The types and the attributes may have formulas."""
        hinted = [x.with_shape(*map(self.hint_of, x.sizes)) for x in types]
        results = add_op(name, operands, hinted, **attributes)
        self.sizing.catch_up()
        return results

    def hint_of(self, size: Extent) -> int:
        return self.sizing.hint(size)

    def is_in_scope(self, size: Extent) -> bool:
        """False if it comes from data inside a region that has ended."""
        return isinstance(size, int) or size.names.isdisjoint(self._out_of_scope)

    def close_regions(
        self, name: str, operands: Sequence[Any], types: Sequence[TensorType], /, **settings: Any
    ) -> list[Any]:
        """Record the op that holds the regions before it."""
        return self.add_op(
            "close_regions", operands, types, name=name, settings=settings, types=[*types]
        )

    @contextmanager
    def region(self, body: Callable[..., Any], types: Sequence[TensorType]) -> Iterator[list[Any]]:
        """Gives the inputs of a region, in which `body` runs. It must end with `leave_region`."""
        inputs = self.add_op("enter_region", (), types, number=next(self._regions), types=[*types])
        self._sizes, outer = self._sizes.new_child(), len(self._names)
        try:
            with self._without_side_effects(body):
                yield inputs
        except Exception as error:  # No marker ends the region, so the trace cannot go on.
            self.refusal = self.refusal or _in_a_region(error)
            raise
        self._sizes = self._sizes.parents
        self._out_of_scope.update(self._names[outer:])

    def _identity(self, tensor: Any) -> bytes:
        value, ops = self.sizing.resolved(tensor)
        digests = self._digests
        for given in (
            x for x in (value, *(y for op in ops for y in op.operands)) if not x.producer
        ):
            digests.values.setdefault(given, digest(id(given)))
        digests.add(ops)
        return digests.values[value]


def _without_copies(value: Value) -> Value:
    while value.type.dtype != BOOL and (op := value.producer) and op.name in _COPIES:
        value = op.operands[0]
    return value


def _with_hints_explained(error: Exception) -> Error:
    problem = error.diagnostics[0].message if isinstance(error, Error) else summary_of(error)
    return Error(
        f"{problem}. A size that comes from data has a made-up value while tracing; if it is "
        "always k, take that many with x[flow.arange(k)]",
        source_of_error(error),
    )


def _in_a_region(error: Exception) -> Error:
    problem = (
        error.diagnostics[0].message
        if isinstance(error, Error)
        else f"a branch or a loop's body fails with {summary_of(error)}"
    )
    return Error(problem, source_of_error(error))


def current_call() -> TracedCall:
    """For a hook or a decomposition."""
    if (call := _current.get(None)) is None:
        raise Error("this works only in a program that oneflow_iree compiles, or in eager")
    return call


def as_predicate(tensor: Any) -> Any:
    if (size := current_call().type_of(tensor)).size != 1 or not size.is_static:
        raise Error(f"a condition needs one element, but this tensor is {size}; use any() or all()")
    tensor = tensor.reshape(()) if tensor.ndim else tensor
    return tensor if tensor.dtype == import_oneflow().bool else tensor != 0
