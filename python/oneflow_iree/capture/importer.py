"""Turns a recorded job into a listing. It is mechanical: nothing here knows one op from another."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

from oneflow_iree.capture.job import Recording
from oneflow_iree.capture.marks import Mark, kind_of_mark
from oneflow_iree.capture.sources import parse_stack, source_of
from oneflow_iree.dialect import OPS
from oneflow_iree.dialect.records import Listing, OpRecord
from oneflow_iree.dialect.spec import Port
from oneflow_iree.errors import Error, Source
from oneflow_iree.tensor_types import TensorType, element_type

_NOTES = (Mark.LOCATION, Mark.OUTPUT, Mark.VIEWS_BEGIN, Mark.VIEWS_END)


@dataclass(frozen=True)
class Imported:
    listing: Listing
    """It has no inputs yet, and its variables have OneFlow's names."""

    overwritten: dict[str, str] = field(default_factory=dict)
    """For the first result of each op that works in place, the value that it overwrites."""

    sharing: dict[str, Mark] = field(default_factory=dict)
    """For a result, the mark that tells whose memory it has in eager."""


def import_job(recording: Recording) -> Imported:
    imported = Imported(Listing("main"))
    listing, descriptions = imported.listing, recording.job.helper.lbn2logical_blob_desc
    source, open_view_calls = Source(), 0
    # Backwards, since an op that has no stack of its own belongs to the next op that has one.
    for op in reversed(recording.job.net.op):
        frames = parse_stack(op.loc)
        source, kind = source_of(frames) if frames else source, kind_of_mark(frames)
        open_view_calls += (kind is Mark.VIEWS_END) - (kind is Mark.VIEWS_BEGIN)
        if kind is Mark.OUTPUT:
            listing.outputs.append(op.user_conf.input["in"].s[0])
        if kind in _NOTES or op.HasField("input_conf"):
            continue
        record = _record(op, source)
        listing.ops.append(record)
        if op.name in recording.overwritten:
            imported.overwritten[record.results[0]] = recording.overwritten[op.name]
        if kind or open_view_calls:
            imported.sharing.update(dict.fromkeys(record.results, kind or Mark.VIEWS_BEGIN))
    listing.ops.reverse()
    listing.outputs.reverse()
    for record in listing.ops:
        listing.types.update((x, _type_of(descriptions[x], record.source)) for x in record.results)
    return imported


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


def _type_of(description: Any, source: Source) -> TensorType:
    try:
        return TensorType(tuple(description.shape.dim), element_type(description.data_type).dtype)
    except Error as error:
        raise Error(str(error), source) from None
