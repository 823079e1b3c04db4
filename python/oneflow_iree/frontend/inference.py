"""The types of a job's values while it is still being recorded, by the type rules."""

from __future__ import annotations

import importlib
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from oneflow_iree.frontend.framework import import_oneflow
from oneflow_iree.frontend.importer import Imported, Importer, marked_value, type_of
from oneflow_iree.frontend.job import overwritten_values
from oneflow_iree.frontend.marks import Mark, mark
from oneflow_iree.ir.records import Listing, OpRecord, checked, inferred
from oneflow_iree.ir.sizes import ShapeGuard
from oneflow_iree.ir.types import TensorType
from oneflow_iree.support.errors import Error, Source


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


class Inference:
    def __init__(self) -> None:
        self._importer = Importer()
        self._reader = _Reader()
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


class _Reader:
    """Gives the ops that the open job has gained. To parse it all each time is quadratic."""

    def __init__(self) -> None:
        self._bytes_read = 0

    def read(self) -> tuple[Any, dict[str, str]]:
        """Also gives `Recording.overwritten` for them."""
        fields = dict(_fields(import_oneflow()._oneflow_internal.GetSerializedCurrentJob()))
        job = importlib.import_module("oneflow.core.job.job_pb2").Job()
        ops = fields[job.NET_FIELD_NUMBER]
        job.net.MergeFromString(ops[self._bytes_read :])
        self._bytes_read = len(ops)
        constraints = fields.get(job.JOB_PARALLEL_VIEW_CONF_FIELD_NUMBER, b"")
        job.job_parallel_view_conf.MergeFromString(constraints)
        return job.net.op, overwritten_values(job)


def _fields(message: bytes) -> Iterator[tuple[int, memoryview]]:
    """Of a message whose fields are messages: a tag, a length in groups of 7 bits, the content."""
    rest = memoryview(message)
    while rest:
        start = next(index for index in range(1, len(rest)) if rest[index] < 128) + 1
        end = start + sum((byte & 127) << 7 * index for index, byte in enumerate(rest[1:start]))
        yield rest[0] >> 3, rest[start:end]
        rest = rest[end:]
