"""Reads MLIR text, in our spelling of the dialect or in OneFlow's."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

import numpy as np
from iree.compiler import ir

from oneflow_iree.ir import oneflow_spelling
from oneflow_iree.ir.attributes import diagnostics_of, from_location, from_mlir, from_mlir_type
from oneflow_iree.ir.graph import Graph, Role
from oneflow_iree.ir.nesting_limits import check_nesting, place_of
from oneflow_iree.ir.operations import Builder, Region, Value
from oneflow_iree.ir.printer import PREFIX, RETURN, YIELD, new_context
from oneflow_iree.ir.spec import OPS, SEGMENTS, Trait
from oneflow_iree.ir.types import TensorType
from oneflow_iree.support.errors import Diagnostic, Error, Source

_UNNAMED_FILE = "-"
_HIGHEST_RANK = 32
"""NumPy's limit."""
_STRING_OR_COMMENT = re.compile(rf"{oneflow_spelling.STRING}|//.*")
_ESCAPE = re.compile(rb"\\(?:([0-9A-Fa-f]{2})|.)")


def parse_graph(text: str, file: str) -> Graph:
    """Each function is an entry point. Errors, and ops with no location, point into `file`."""
    if not (entries := _entries(text, file)):
        raise Error(f"{file} holds no function")
    return _graph(entries)


def parse_graphs(text: str, file: str) -> list[Graph]:
    """A graph for each function, as in a file of tests. But parameters and state join them all."""
    entries = _entries(text, file)
    shared = (Role.PARAMETER.value, Role.STATE.value)
    if any(op.name in shared for entry in entries.values() for op in entry.walk()):
        return [_graph(entries)]
    return [_graph({name: entry}) for name, entry in entries.items()]


def _entries(text: str, file: str) -> dict[str, Region]:
    text = oneflow_spelling.as_functions(text)
    check_nesting(text, file)
    _check_strings(text, file)
    entries: dict[str, Region] = {}
    with new_context("func"):  # The parser loads any other dialect that it meets.
        try:
            module = ir.Module.parse(text)
        except ir.MLIRError as error:
            found = diagnostics_of(error)
            raise Error(Diagnostic(d.message, _in_file(d.source, file)) for d in found) from None
        for function in _functions(module.body, file):
            name = function.attributes["sym_name"].value
            with _pointing_at(_source_of(function, file)):
                if name in entries:
                    raise Error(f"two functions are named '{name}'")
                entries[name] = _region(function.regions[0], RETURN, file)
                oneflow_spelling.normalize(entries[name])
    return entries


def _graph(entries: dict[str, Region]) -> Graph:
    graph = Graph(entries)
    values = {op: op.attributes.pop("value", None) for op in graph.ops() if op.has(Trait.VARIABLE)}
    graph.check()
    for op, value in values.items():
        name, wanted = op.attributes["op_name"], op.result.type
        if value is None:
            continue
        if not isinstance(value, np.ndarray) or TensorType.of(value) != wanted:
            raise Error(f"the value of '{name}' must be dense<...> of {wanted}", op.source)
        if graph.weights.setdefault(name, value).tobytes() != value.tobytes():
            raise Error(f"the variable '{name}' has two different values", op.source)
    return graph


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


@contextmanager
def _pointing_at(source: Source) -> Iterator[None]:
    try:
        yield
    except Error as error:
        raise Error(
            Diagnostic(d.message, d.source if d.source.file else source) for d in error.diagnostics
        ) from None


def _region(parsed: ir.Region, ending: str, file: str) -> Region:
    ops = [view.operation for block in parsed.blocks for view in block.operations]
    if len(parsed.blocks) != 1 or not ops or (ending == YIELD and ops[-1].name != YIELD):
        raise Error(f"a region must be one block that ends in '{ending}'")
    arguments = parsed.blocks[0].arguments
    region = Region(map(_type_of, arguments))
    values: dict[ir.Value, Value] = dict(zip(arguments, region.inputs, strict=True))
    for op in ops:
        with _pointing_at(source := _source_of(op, file)):
            if not all(operand in values for operand in op.operands):
                raise Error(
                    f"'{op.name}' uses a value that its region has not defined; pass a value "
                    "from outside as an operand of the op that holds the region"
                )
            operands = [values[operand] for operand in op.operands]
            if op is ops[-1] and op.name == ending:
                region.outputs = operands
                return region
            results = _add(Builder(region, source=source), op, operands, file)
            values.update(zip(op.results, results, strict=True))
    raise Error(f"a function must end in '{ending}'")


def _type_of(value: ir.Value) -> TensorType:
    tensor_type = from_mlir_type(value.type)
    if tensor_type.rank > _HIGHEST_RANK:
        raise Error(f"a tensor has {tensor_type.rank} axes, and the limit is {_HIGHEST_RANK}")
    return tensor_type


def _add(builder: Builder, op: ir.Operation, operands: list[Value], file: str) -> list[Value]:
    name, types = op.name.removeprefix(PREFIX), [*map(_type_of, op.results)]
    if name == op.name or (len(op.regions) and not (name in OPS and OPS[name].regions)):
        raise Error(f"'{op.name}' is not an op of the oneflow dialect")
    try:
        attributes = {key: from_mlir(op.attributes[key]) for key in op.attributes}
    except ValueError as error:  # NumPy's, for a dense<...> of too many axes.
        raise Error(f"cannot read an attribute of '{op.name}': {error}") from None
    counts = np.asarray(attributes.pop(SEGMENTS, ()))
    if counts.ndim != 1 or (counts.size and counts.dtype.kind != "i"):
        raise Error(f"'{op.name}' needs a list of integers for '{SEGMENTS}'")
    segments = tuple(counts.tolist()) or None
    regions = [_region(x, YIELD, file) for x in op.regions]
    return builder.unchecked(name, operands, types, attributes, segments, regions).results
