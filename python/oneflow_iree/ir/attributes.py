"""Attributes as Python values, and the conversion of these, types and sources to and from MLIR."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np
from iree.compiler import ir

from oneflow_iree.ir.sizes import SymExpr, parse_extent
from oneflow_iree.ir.types import DYNAMIC, Array, DType, TensorType, element_type
from oneflow_iree.support.errors import Diagnostic, Error, Source
from oneflow_iree.support.process import physical_memory

Attributes: TypeAlias = dict[str, Any]


@dataclass(frozen=True)
class AttributeKind:
    """`convert` gives the value in its one Python form, or None if it is of another kind."""

    description: str
    convert: Callable[[Any], Any]
    default: object = None
    takes_formulas: bool = False

    def read(self, name: str, given: Mapping[str, Any]) -> Any:
        if name not in given and self.default is None:
            raise Error(f"needs the attribute '{name}', {self.description}")
        value = self.convert(given.get(name, self.default))
        if value is None:
            raise Error(f"needs {self.description} for '{name}', not {given[name]!r}")
        return value

    def defaulting_to(self, default: object) -> AttributeKind:
        return replace(self, default=default)


def _integer(value: Any) -> int | None:
    is_integer = isinstance(value, int | np.integer) and not isinstance(value, bool)
    return int(value) if is_integer else None


def _float(value: Any) -> float | None:
    return float(value) if isinstance(value, float) or _integer(value) is not None else None


def _or_formula(convert: Callable[[Any], Any]) -> Callable[[Any], Any]:
    def read(value: Any) -> Any:
        if isinstance(value, str):
            try:
                value = parse_extent(value)
            except Error:
                return None
        return value if isinstance(value, SymExpr) else convert(value)

    return read


def _list_of(convert: Callable[[Any], Any]) -> Callable[[Any], Any]:
    def convert_all(values: Any) -> tuple[Any, ...] | None:
        items = tuple(map(convert, values)) if isinstance(values, tuple | list) else (None,)
        return None if None in items else items

    return convert_all


def _at_least(least: int) -> Callable[[Any], int | None]:
    return lambda value: value if _integer(value) is not None and value >= least else None


def _power_of_two(value: Any) -> int | None:
    number = _at_least(1)(value)
    return number if number and int(number).bit_count() == 1 else None


def _dtype(value: Any) -> Any:
    return element_type(value).dtype if isinstance(value, int | str | np.dtype) else None


def one_of(*choices: str) -> AttributeKind:
    """A string among `choices`, the first by default."""
    description = "one of " + ", ".join(f'"{choice}"' for choice in choices)
    return AttributeKind(description, lambda value: value if value in choices else None, choices[0])


INT = AttributeKind("an integer", _integer)
POSITIVE_INT = AttributeKind("a positive integer", _at_least(1))
POWER_OF_TWO = AttributeKind("a power of two", _power_of_two)
FLOAT = AttributeKind("a float", _float)
BOOLEAN = AttributeKind("a boolean", lambda value: value if isinstance(value, bool) else None)
STRING = AttributeKind("a string", lambda value: value if isinstance(value, str) else None)
STRINGS = AttributeKind("a list of strings", _list_of(STRING.convert), ())
INTS = AttributeKind("a list of integers", _list_of(_integer))
POSITIVE_INTS = AttributeKind("a list of positive integers", _list_of(_at_least(1)))
FLOATS = AttributeKind("a list of floats", _list_of(_float))
SIZE = AttributeKind("an integer", _or_formula(_integer), takes_formulas=True)
SIZES = AttributeKind("a list of integers", _list_of(SIZE.convert), takes_formulas=True)
FLOAT_OR_SIZE = AttributeKind("a float", _or_formula(_float), takes_formulas=True)
DTYPE = AttributeKind("an element type", _dtype)
DATA_FORMAT = one_of("channels_first", "channels_last")

_KIND_OF_DEFAULT = {int: INT, float: FLOAT, bool: BOOLEAN, str: STRING, tuple: INTS}


def declared_kind(declaration: object) -> AttributeKind:
    if isinstance(declaration, AttributeKind):
        return declaration
    return _KIND_OF_DEFAULT[type(declaration)].defaulting_to(declaration)


def attribute_items(attributes: Attributes) -> list[Any]:
    """The values, with those in lists taken out."""
    return [
        x for value in attributes.values() for x in (value if type(value) is tuple else [value])
    ]


def map_attributes(function: Callable[[Any], Any], attributes: Attributes) -> Attributes:
    """Apply `function` to each of `attribute_items`."""
    return {
        name: tuple(map(function, value)) if type(value) is tuple else function(value)
        for name, value in attributes.items()
    }


def to_mlir_type(tensor_type: TensorType) -> ir.Type:
    """Formulas are the type's encoding: `tensor<?x?x8xf32, ["batch", "seq"]>`."""
    plain = TensorType(tensor_type.shape, tensor_type.dtype)
    encoding = f", {to_mlir(tensor_type.formulas)}" if tensor_type.formulas else ""
    return ir.Type.parse(f"tensor<{plain}{encoding}>")


def from_mlir_type(mlir_type: ir.Type) -> TensorType:
    if not isinstance(mlir_type, ir.RankedTensorType):
        raise Error(f"the type {mlir_type} is not a ranked tensor")
    shape = tuple(max(x, DYNAMIC) for x in mlir_type.shape)
    dtype = _dtype_of(mlir_type.element_type)
    if mlir_type.encoding is None:
        return TensorType(shape, dtype)
    texts = from_mlir(mlir_type.encoding)
    formulas = tuple(map(_formula, map(str, texts))) if isinstance(texts, tuple) else ()
    if len(formulas) != shape.count(DYNAMIC) or not formulas:
        raise Error(f'the type {mlir_type} must list a formula for each ?, as in ["batch"]')
    return TensorType(shape, dtype, formulas)


def _dtype_of(element: ir.Type) -> DType:
    return element_type(str(element).removeprefix("s")).dtype  # OneFlow spells int32 as si32


@functools.lru_cache(maxsize=1024)
def _formula(text: str) -> SymExpr:
    extent = parse_extent(text)
    if isinstance(extent, int):
        raise Error(f"the size {text!r} is constant; write it in place of its ?")
    return extent


def to_mlir(value: Any) -> ir.Attribute:
    match value:
        case bool():
            return ir.BoolAttr.get(value)
        case int():
            return ir.IntegerAttr.get(ir.IntegerType.get_signless(64), value)
        case float():
            return ir.FloatAttr.get(ir.F64Type.get(), value)
        case str() | SymExpr():
            return ir.StringAttr.get(str(value))
        case np.dtype():
            return ir.TypeAttr.get(ir.Type.parse(element_type(value).spelling))
        case np.ndarray():
            return _to_dense(value)
        case _:
            return ir.ArrayAttr.get([to_mlir(item) for item in value])


def from_mlir(attribute: ir.Attribute) -> Any:
    match attribute:
        case ir.BoolAttr() | ir.IntegerAttr() | ir.FloatAttr() | ir.StringAttr():
            return attribute.value
        case ir.TypeAttr():
            return _dtype_of(attribute.value)
        case ir.ArrayAttr():
            return tuple(from_mlir(item) for item in attribute)
        case ir.DenseI32ArrayAttr() | ir.DenseI64ArrayAttr():
            return tuple(attribute)
        case ir.DenseElementsAttr():
            return _from_dense(attribute)
        case _:
            return str(attribute)


def _to_dense(array: Array) -> ir.Attribute:
    mlir_type = to_mlir_type(TensorType.of(array))
    if array.dtype == np.bool_:
        return ir.DenseElementsAttr.get([ir.BoolAttr.get(bool(x)) for x in array.flat], mlir_type)
    return ir.DenseElementsAttr.get(np.ascontiguousarray(array).reshape(-1), type=mlir_type)


def _from_dense(attribute: ir.DenseElementsAttr) -> Array:
    shape = tuple(attribute.type.shape)
    dtype = _dtype_of(attribute.type.element_type)
    if math.prod(shape) * dtype.itemsize > physical_memory():
        raise Error(f"a value of {TensorType(shape, dtype)} is too large for this machine's memory")
    if dtype == np.bool_ and attribute.is_splat:
        return np.full(shape, attribute.get_splat_value().value, dtype)
    if dtype == np.bool_ or not len(attribute):
        return np.array([attribute[i] for i in range(len(attribute))], dtype).reshape(shape)
    return np.broadcast_to(np.array(attribute).view(dtype), shape).copy()


def to_location(source: Source) -> ir.Location:
    """As in `loc("layer1.conv"("model.py":12:0))`."""
    # MLIR takes only UTF-8, and a path may be in any encoding.
    file, name = (
        x.encode(errors="backslashreplace").decode() for x in (source.file, source.module_path)
    )
    line = ir.Location.file(file, source.line, 0) if file else ir.Location.unknown()
    return ir.Location.name(name, line) if name else line


def from_location(location: ir.Location) -> Source:
    if isinstance(location, ir.NameLoc):
        line = from_location(location.child_loc)
        return Source(line.file, line.line, location.name_str)
    if isinstance(location, ir.FileLineColLoc):
        return Source(location.filename, location.start_line)
    return Source()


def diagnostics_of(error: ir.MLIRError) -> list[Diagnostic]:
    # A diagnostic's location has the base class, whatever its kind, until it is made again.
    found = [
        Diagnostic(d.message, from_location(ir.Location.from_attr(d.location.attr)))
        for d in error.error_diagnostics
    ]
    return found or [Diagnostic(str(error))]
