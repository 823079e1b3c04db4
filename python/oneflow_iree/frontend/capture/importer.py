"""Turns a job into ops of the dialect, also while it is still being recorded.

It is mechanical: nothing here knows one op from another.
"""

from __future__ import annotations

import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from itertools import accumulate
from typing import Any

from oneflow_iree.frontend.capture.job import (
    SHARING,
    JobReader,
    Mark,
    Recording,
    kind_of_mark,
    mark,
)
from oneflow_iree.frontend.sources import Frame, parse_stack, source_of
from oneflow_iree.ir.records import Listing, OpRecord, checked, inferred
from oneflow_iree.ir.sizes import ShapeGuard
from oneflow_iree.ir.spec import Port
from oneflow_iree.ir.types import TensorType, element_type
from oneflow_iree.ops import OPS
from oneflow_iree.support.errors import Error, Source


@dataclass(frozen=True)
class Imported:
    listing: Listing
    """It has no inputs yet, and its variables have OneFlow's names."""

    overwritten: dict[str, str] = field(default_factory=dict)
    """For the first result of each op that works in place, the value that it overwrites."""

    sharing: dict[str, Mark] = field(default_factory=dict)
    """For a result, the mark that tells whose memory it has in eager."""

    skipped: dict[str, tuple[ShapeGuard, ...]] = field(default_factory=dict)
    """For a result, conditions on dynamic sizes without which eager may give its operand."""


class Importer:
    """Takes a job's ops in order, in any number of parts. It leaves their types out."""

    def __init__(self) -> None:
        self.imported = Imported(Listing("main"))
        self._open_view_calls = 0

    def add(
        self, ops: Sequence[Any], overwritten: Mapping[str, str]
    ) -> Iterator[tuple[Mark | None, Any, OpRecord | None]]:
        """Gives each op's mark, its message, and its record unless it is a note or an input."""
        stacks = [parse_stack(op.loc) for op in ops]
        # An op that has no stack of its own belongs to the next op that has one.
        owners = list(accumulate(reversed(stacks), _own_or_later))[::-1]
        for op, frames, owner in zip(ops, stacks, owners, strict=True):
            kind, record = kind_of_mark(frames), None
            self._open_view_calls += (kind is Mark.VIEWS_BEGIN) - (kind is Mark.VIEWS_END)
            if kind is Mark.OUTPUT:
                self.imported.listing.outputs.append(marked_value(op))
            if kind in (None, *SHARING) and not op.HasField("input_conf"):
                self.imported.listing.ops.append(record := _record(op, source_of(owner)))
                if op.name in overwritten:
                    self.imported.overwritten[record.results[0]] = overwritten[op.name]
                if kind or self._open_view_calls:
                    sharing = dict.fromkeys(record.results, kind or Mark.VIEWS_BEGIN)
                    self.imported.sharing.update(sharing)
            yield kind, op, record


def import_job(recording: Recording) -> Imported:
    importer, descriptions = Importer(), recording.job.helper.lbn2logical_blob_desc
    types = importer.imported.listing.types
    for _, _, record in importer.add(recording.job.net.op, recording.overwritten):
        if record:
            types.update((x, type_of(descriptions[x], record.source)) for x in record.results)
    return importer.imported


def _own_or_later(later: list[Frame], own: list[Frame]) -> list[Frame]:
    return own or later


def marked_value(op: Any) -> str:
    return str(op.user_conf.input["in"].s[0])


def _record(op: Any, source: Source) -> OpRecord:
    if op.HasField("variable_conf"):
        return OpRecord("variable", (), (f"{op.name}/out",), {"op_name": op.name}, source)
    user_op = op.user_conf
    spec = OPS.get(user_op.op_type_name)
    operands = _in_order(user_op.input, spec.operands if spec else ())
    results = _in_order(user_op.output, spec.results if spec else ())
    return OpRecord(
        user_op.op_type_name,
        tuple(name for group in operands for name in group),
        tuple(name for group in results for name in group),
        {name: _attribute(value) for name, value in user_op.attr.items()},
        source,
        tuple(map(len, operands)),
    )


def _in_order(values: Any, ports: tuple[Port, ...]) -> list[list[str]]:
    """The values of each port. Those that the table lacks come last, and fail its check."""
    known = [port.name for port in ports]
    names = [*known, *sorted(set(values) - set(known))]
    return [list(values[name].s) if name in values else [] for name in names]


def _attribute(message: Any) -> Any:
    value = getattr(message, message.WhichOneof("value"))
    items = getattr(value, "val", getattr(value, "dim", None))
    if items is None:
        return value
    return tuple(tuple(item.dim) if hasattr(item, "dim") else item for item in items)


def type_of(description: Any, source: Source) -> TensorType:
    try:
        return TensorType(tuple(description.shape.dim), element_type(description.data_type).dtype)
    except Error as error:
        raise Error(str(error), source) from None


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


class TypeInference:
    """The types of a job's values while it is still being recorded, by the type rules."""

    def __init__(self) -> None:
        self._importer = Importer()
        self._reader = JobReader()
        self._marked = ""
        self.imported: Imported = replace(self._importer.imported, listing=Listing("main"))
        self.types = self.imported.listing.types
        self.failures: dict[str, Error] = {}
        """Why a value has no type. That matters only if the value is needed."""

    @property
    def ops_read(self) -> int:
        return len(self._importer.imported.listing.ops)

    @_unwatched()
    def value_of(self, tensor: Any) -> str:
        """The name of what a tensor holds now. This brings everything up to date."""
        mark(Mark.OPERAND, tensor)
        for kind, message, record in self._importer.add(*self._reader.read()):
            if message.HasField("input_conf"):
                name = f"{message.name}/out"
                self.imported.listing.inputs.append(name)
                self.types[name] = type_of(message.input_conf.blob_conf, Source())
            elif record and record.name == "variable":
                self.imported.listing.ops.append(record)
                self.types[record.results[0]] = type_of(message.variable_conf, record.source)
            elif kind is Mark.OPERAND:
                self._marked = marked_value(message)
            else:
                self.visit(kind, record, marked_value(message) if kind else "")
        if self._marked in self.failures:
            raise self.failures[self._marked]
        return self._marked

    def visit(self, kind: Mark | None, op: OpRecord | None, marked: str) -> None:
        if op:
            self.add(op)

    def add(self, op: OpRecord) -> dict[ShapeGuard, str]:
        """Gives what the op needs of its sizes."""
        self.imported.listing.ops.append(op)
        failure = next((self.failures[x] for x in op.operands if x in self.failures), None)
        try:
            if not failure:
                found = inferred(checked([op])[0], self.types)
                self.types.update(zip(op.results, found.types, strict=True))
                return found.conditions
        except Error as error:
            failure = error
        self.failures.update(dict.fromkeys(op.results, failure))
        return {}

    def type_of(self, tensor: Any) -> TensorType:
        return self.types[self.value_of(tensor)]
