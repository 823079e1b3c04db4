"""Reads MLIR text, in our spelling of the dialect or in OneFlow's."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from iree.compiler import ir

from oneflow_iree.ir import oneflow_spelling
from oneflow_iree.ir.attributes import from_mlir, from_mlir_type
from oneflow_iree.ir.graph import PREFIX
from oneflow_iree.ir.locations import diagnostics_of, from_location
from oneflow_iree.ir.nesting_limits import check_nesting, place_of
from oneflow_iree.ir.program import Graph, new_context
from oneflow_iree.ir.records import Listing, OpRecord
from oneflow_iree.ir.spec import SEGMENTS
from oneflow_iree.ir.types import TensorType
from oneflow_iree.support.errors import Diagnostic, Error, Source

_UNNAMED_FILE = "-"
_HIGHEST_RANK = 32
"""NumPy's limit."""
_STRING_OR_COMMENT = re.compile(rf"{oneflow_spelling.STRING}|//.*")
_ESCAPE = re.compile(rb"\\(?:([0-9A-Fa-f]{2})|.)")


def read_programs(text: str, file: str) -> list[Graph]:
    """Read each function of `text`. Errors, and ops with no location, point into `file`."""
    text = oneflow_spelling.as_functions(text)
    check_nesting(text, file)
    _check_strings(text, file)
    with new_context():
        try:
            module = ir.Module.parse(text)
        except ir.MLIRError as error:
            found = diagnostics_of(error)
            raise Error(Diagnostic(d.message, _in_file(d.source, file)) for d in found) from None
        listings = [_listing(function, file) for function in _functions(module.body, file)]
    return [Graph(listing) for listing in listings]


def read_program(text: str, file: str) -> Graph:
    programs = read_programs(text, file)
    if len(programs) != 1:
        raise Error(f"{file} holds {len(programs)} functions; a model is exactly one")
    return programs[0]


def _check_strings(text: str, file: str) -> None:
    """MLIR's strings hold any bytes, but its bindings abort on a name that is not UTF-8."""

    def unescaped(escape: re.Match[bytes]) -> bytes:
        return bytes.fromhex(escape[1].decode()) if escape[1] else b" "

    for match in _STRING_OR_COMMENT.finditer(text):
        if match[0].startswith('"') and "\\" in match[0]:
            try:
                _ESCAPE.sub(unescaped, match[0].encode()).decode()
            except UnicodeDecodeError:
                raise Error("a string's escapes are not UTF-8", place_of(match, file)) from None


def _in_file(source: Source, file: str) -> Source:
    return replace(source, file=file) if source.file == _UNNAMED_FILE else source


def _source_of(operation: ir.Operation, file: str) -> Source:
    return _in_file(from_location(operation.location), file)


def _functions(block: ir.Block, file: str) -> Iterator[ir.Operation]:
    for op in (view.operation for view in block.operations):
        if op.name == "builtin.module":
            yield from _functions(op.regions[0].blocks[0], file)
        elif op.name != "func.func":
            raise Error(f"expected a func.func, not '{op.name}'", _source_of(op, file))
        elif len(op.regions[0].blocks) != 1:
            raise Error("a function must have a body of one block", _source_of(op, file))
        else:
            yield op


def _listing(function: ir.Operation, file: str) -> Listing:
    listing = Listing(function.attributes["sym_name"].value)
    block = function.regions[0].blocks[0]
    names: dict[ir.Value, str] = {}

    def define(value: ir.Value) -> str:
        names[value] = str(len(names))
        listing.types[names[value]] = from_mlir_type(value.type)
        if (rank := listing.types[names[value]].rank) > _HIGHEST_RANK:
            raise Error(f"a tensor has {rank} axes, and the limit is {_HIGHEST_RANK}")
        return names[value]

    source = _source_of(function, file)
    try:
        listing.inputs = [define(argument) for argument in block.arguments]
        for op in (view.operation for view in block.operations):
            source = _source_of(op, file)
            operands = tuple(names[operand] for operand in op.operands)
            if op.name == "func.return":
                listing.outputs = list(operands)
            else:
                listing.ops.append(_record(op, operands, tuple(map(define, op.results)), source))
        oneflow_spelling.normalize(listing)
    except Error as error:
        raise Error(
            Diagnostic(d.message, d.source if d.source.file else source) for d in error.diagnostics
        ) from None
    _take_inline_weights(listing)
    return listing


def _record(
    op: ir.Operation, operands: tuple[str, ...], results: tuple[str, ...], source: Source
) -> OpRecord:
    if not op.name.startswith(PREFIX) or len(op.regions):
        raise Error(f"'{op.name}' is not an op of the oneflow dialect")
    try:
        attributes = {name: from_mlir(op.attributes[name]) for name in op.attributes}
    except ValueError as error:  # NumPy's, for a dense<...> of too many axes.
        raise Error(f"cannot read an attribute of '{op.name}': {error}") from None
    counts = np.asarray(attributes.pop(SEGMENTS, ()))
    if counts.ndim != 1 or (counts.size and counts.dtype.kind != "i"):
        raise Error(f"'{op.name}' needs a list of integers for '{SEGMENTS}'")
    segments = tuple(counts.tolist()) or None
    return OpRecord(op.name.removeprefix(PREFIX), operands, results, attributes, source, segments)


def _take_inline_weights(listing: Listing) -> None:
    declared: dict[object, TensorType] = {}
    for op in listing.ops:
        if op.name != "variable" or len(op.results) != 1:
            continue
        name, tensor_type = str(op.attributes.get("op_name")), listing.types[op.results[0]]
        if not tensor_type.is_static:
            raise Error(f"the variable '{name}' must have a static shape", op.source)
        if declared.setdefault(name, tensor_type) != tensor_type:
            raise Error(f"the variable '{name}' was declared as {declared[name]}", op.source)
        if (value := op.attributes.pop("value", None)) is None:
            continue
        if not isinstance(value, np.ndarray) or TensorType.of(value) != tensor_type:
            raise Error(f"the value of '{name}' must be dense<...> of {tensor_type}", op.source)
        if listing.weights.setdefault(name, value).tobytes() != value.tobytes():
            raise Error(f"the variable '{name}' has two different values", op.source)
