"""Turns a job into ops of the dialect, also while it is still being recorded.

It is mechanical: nothing here knows one op from another.
"""

from __future__ import annotations

import copy
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import accumulate, chain
from typing import Any

from oneflow_iree.frontend.capture.job import (
    SHARING,
    JobReader,
    Mark,
    Recording,
    input_name,
    kind_of_mark,
    mark,
    own_op,
)
from oneflow_iree.frontend.sources import Frame, parse_stack, source_of
from oneflow_iree.ir import Builder, Op, Region, Value
from oneflow_iree.ir.graph import check_ops
from oneflow_iree.ir.sizes import ShapeGuard
from oneflow_iree.ir.spec import Port
from oneflow_iree.ir.type_rules import Inferred
from oneflow_iree.ir.types import BFLOAT16_CODE, FLOAT32, TensorType, element_type
from oneflow_iree.ops import OPS
from oneflow_iree.support.errors import Error, Source

UNTYPED = TensorType((), FLOAT32)
"""The type of a result that has none yet. Compare with `is`."""


@contextmanager
def _unwatched() -> Iterator[None]:
    """Trace and profile functions watch the program, and would slow our own code severalfold."""
    tracer, profiler = sys.gettrace(), sys.getprofile()
    sys.settrace(None)
    if callable(profiler):  # cProfile's could not be put back.
        sys.setprofile(None)
    try:
        yield
    finally:
        if callable(profiler):
            sys.setprofile(profiler)
        sys.settrace(tracer)


@dataclass(frozen=True)
class Imported:
    """A job's ops as OneFlow gave them, unchecked, and what the marks say of their memory."""

    region: Region = field(default_factory=Region)

    overwritten: dict[Op, Value] = field(default_factory=dict)
    """For each op that works in place, the value that its first result overwrites."""

    sharing: dict[Op, Mark] = field(default_factory=dict)
    """The mark that tells whose memory an op's result has in eager."""

    skipped: dict[Op, tuple[ShapeGuard, ...]] = field(default_factory=dict)
    """Conditions on dynamic sizes without which eager may give an op's operand as its result."""

    bfloat16: set[Value] = field(default_factory=set)
    """Once the job is complete: the results that are bfloat16 in eager. Their types say float32."""

    passed_on: set[Op] = field(default_factory=set)
    """The marks that `job.passed_on` made."""


class Importer:
    """Takes a job's messages in order, in any number of parts. Results are left `UNTYPED`."""

    def __init__(self) -> None:
        self.imported = Imported()
        self._values: dict[str, Value] = {}
        self._messages_read = self._open_view_calls = 0
        self._arguments: list[Value] = []
        self._target: Value | None = None
        self._results: Iterator[Value] = iter(())

    def add(
        self, messages: Sequence[Any], overwritten: Mapping[str, str]
    ) -> Iterator[tuple[Mark | None, Any, Op | None]]:
        """Gives each message's mark, the message, and its op unless it is a note or an input."""
        self._messages_read += len(messages)
        imported, stacks = self.imported, [parse_stack(message.loc) for message in messages]
        # An op that has no stack of its own belongs to the next op that has one.
        owners = list(accumulate(reversed(stacks), _own_or_later))[::-1]
        for message, frames, owner in zip(messages, stacks, owners, strict=True):
            kind, op = kind_of_mark(frames), None
            self._open_view_calls += (kind is Mark.VIEWS_BEGIN) - (kind is Mark.VIEWS_END)
            if message.HasField("input_conf"):
                value = Value(_type_of(message.input_conf.blob_conf, Source()))
                self._values[f"{message.name}/out"] = value
                imported.region.inputs.append(value)
            elif kind is Mark.OUTPUT:
                imported.region.outputs += [self.marked_by(message)]
            elif kind is Mark.ARGUMENT:
                self._arguments.append(self.marked_by(message))
            elif kind is Mark.TARGET:
                self._target = self.marked_by(message)
            elif kind is Mark.WRITTEN:
                writer = self.marked_by(message).producer
                assert writer
                assert self._target
                imported.overwritten[writer] = self._target
            elif kind is Mark.OWN_OP:
                name, count, attributes, source = own_op(frames)
                builder = Builder(imported.region, source=source)
                op = builder.unchecked(name, self._arguments, [UNTYPED] * count, attributes)
                self._arguments, self._results = [], iter(op.results)
            elif kind is Mark.RESULT:
                self._values[message.user_conf.output["out"].s[0]] = next(self._results)
            elif kind in (None, *SHARING):
                if is_passed_on := bool(kind and self._arguments):  # In place of its stand-in.
                    self._values[message.user_conf.input["in"].s[0]] = self._arguments.pop()
                op = self._op(message, source_of(owner))
                imported.passed_on.update([op] * is_passed_on)
                if message.name in overwritten:
                    imported.overwritten[op] = self._values[overwritten[message.name]]
                if kind or self._open_view_calls:
                    imported.sharing[op] = kind or Mark.VIEWS_BEGIN
            yield kind, message, op

    def marked_by(self, message: Any) -> Value:
        return self._values[message.user_conf.input["in"].s[0]]

    def finish(
        self, recording: Recording, input_types: Sequence[TensorType]
    ) -> dict[Value, TensorType]:
        """Take the rest of a complete job. Returns the type that OneFlow found for each result.

        The results that are still `UNTYPED` get that type.
        """
        for _ in self.add(recording.job.net.op[self._messages_read :], recording.overwritten):
            pass
        # An input without elements is not in the job.
        self.imported.region.inputs = [
            self._values.get(f"{input_name(index)}/out") or Value(tensor_type)
            for index, tensor_type in enumerate(input_types)
        ]
        descriptions, found = recording.job.helper.lbn2logical_blob_desc, {}
        for name, value in self._values.items():
            if value.producer:
                found[value] = _type_of(descriptions[name], value.producer.source)
                if descriptions[name].data_type == BFLOAT16_CODE:
                    self.imported.bfloat16.add(value)
                value.type = found[value] if value.type is UNTYPED else value.type
        return found

    def _op(self, message: Any, source: Source) -> Op:
        builder, user_op = Builder(self.imported.region, source=source), message.user_conf
        if message.HasField("variable_conf"):
            names = [f"{message.name}/out"]
            op = builder.unchecked("variable", (), [UNTYPED], {"op_name": message.name})
        else:
            spec = OPS.get(user_op.op_type_name)
            groups = _in_order(user_op.input, spec.operands if spec else ())
            names = [*chain(*_in_order(user_op.output, spec.results if spec else ()))]
            op = builder.unchecked(
                user_op.op_type_name,
                [self._values[name] for name in chain(*groups)],
                [UNTYPED] * len(names),
                {name: _attribute(value) for name, value in user_op.attr.items()},
                tuple(map(len, groups)),
            )
        self._values.update(zip(names, op.results, strict=True))
        return op


class TypeInference:
    """The types of a job's values while it is still being recorded, by the type rules."""

    def __init__(self) -> None:
        self.importer, self._reader = Importer(), JobReader()
        self.imported = self.importer.imported
        self.ops: list[Op] = []
        """Those that it has seen, in order."""
        self.failures: dict[Value, Error] = {}
        """Why a value has no type. That matters only if the value is needed."""
        self._interruption: Exception | None = None

    @_unwatched()
    def value_of(self, tensor: Any) -> Value:
        """What a tensor holds now. This brings everything up to date."""
        # The ops after an error are lost, and the program or a hook may have caught that error.
        if self._interruption:
            raise self._interruption
        mark(Mark.OPERAND, tensor)
        try:
            value = self._read_up_to_mark()
        except Exception as error:
            self._interruption = error
            raise
        if value in self.failures:
            raise self.failures[value]
        return value

    def _read_up_to_mark(self) -> Value:
        for kind, message, op in self.importer.add(*self._reader.read()):
            if op and op.name == "variable":
                self.ops.append(op)
                op.result.type = _type_of(message.variable_conf, op.source)
            elif kind is Mark.OPERAND:
                value = self.importer.marked_by(message)
            else:
                self.visit(kind, message, op)
        return value

    def visit(self, kind: Mark | None, message: Any, op: Op | None) -> None:
        if op:
            self.add(op)

    def add(self, op: Op) -> dict[ShapeGuard, str]:
        """Give the op's results their types. Returns what it needs of its sizes."""
        self.ops.append(op)
        failure = self.failure_among(op.operands)
        try:
            if not failure:
                found = infer(op)
                types = found.types[: len(op.results)]
                for result, tensor_type in zip(op.results, types, strict=True):
                    result.type = tensor_type
                return found.conditions
        except Error as error:
            failure = error
        self.failures.update(dict.fromkeys(op.results, failure))
        return {}

    def failure_among(self, values: Iterable[Value]) -> Error | None:
        return next((self.failures[x] for x in values if x in self.failures), None)


def check(ops: Iterable[Op]) -> None:
    """As `Graph.check`, but the ops keep the attributes that OneFlow gave them."""
    check_ops(map(copy.copy, ops))


def infer(op: Op) -> Inferred:
    """As `Op.infer`, for an op that has not been checked."""
    check_ops([complete := copy.copy(op)])
    return complete.infer()


def _own_or_later(later: list[Frame], own: list[Frame]) -> list[Frame]:
    return own or later


def _in_order(values: Any, ports: tuple[Port, ...]) -> list[list[str]]:
    """The values of each port. Those that the table lacks come last, and fail its check."""
    known = [port.name for port in ports]
    names = [*known, *sorted(set(values) - set(known))]
    return [list(values[name].s) if name in values else [] for name in names]


def _attribute(message: Any) -> Any:
    value = getattr(message, message.WhichOneof("value"))
    if message.HasField("at_data_type"):
        return _widened(value)
    items = getattr(value, "val", getattr(value, "dim", None))
    if items is None:
        return value
    return tuple(tuple(item.dim) if hasattr(item, "dim") else item for item in items)


def _widened(code: int) -> int:
    return element_type(FLOAT32).oneflow_code if code == BFLOAT16_CODE else code


def _type_of(description: Any, source: Source) -> TensorType:
    try:
        dtype = element_type(_widened(description.data_type)).dtype
        return TensorType(tuple(description.shape.dim), dtype)
    except Error as error:
        raise Error(str(error), source) from None
