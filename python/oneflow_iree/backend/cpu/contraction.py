"""The kernels for convolutions, and for matmuls with a constant weight. `gemm.py` has the loops."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from oneflow_iree.backend.cpu.dot_products import DOT_PRODUCTS, DotProduct
from oneflow_iree.backend.cpu.gemm import Gemm, Layer, in_panels, tiles_of_a_task
from oneflow_iree.backend.cpu.interleaving import interleaved_input, quantized_image
from oneflow_iree.backend.cpu.narrow_weights import FORMATS, WEIGHT_FORMAT
from oneflow_iree.backend.cpu.padding import is_even_padding, padded, padded_images
from oneflow_iree.backend.cpu.paired_gemm import PairedGemm
from oneflow_iree.backend.cpu.panels import filters_in_panels
from oneflow_iree.backend.cpu.post_ops import POST_OPS, PostOps, replace_with_post_ops
from oneflow_iree.backend.cpu.quantizing import (
    CHECKED_AT,
    QUANTIZING,
    as_stored,
    quantized_in_one_pass,
    quantized_type,
    run_and_quantize,
)
from oneflow_iree.backend.cpu.registry import (
    Kernel,
    behind_transposes,
    has_constant_weight,
    has_kernel_types,
    has_static_weight,
    register,
    require_float32,
)
from oneflow_iree.backend.cpu.tasks import run_tasks
from oneflow_iree.backend.cpu.tiles import Tile, best_tile, best_width, lanes_for
from oneflow_iree.backend.cpu.windows import is_depthwise, window_dims, windows_type
from oneflow_iree.ir import Graph, Op, Value, sizes
from oneflow_iree.ir.attributes import INTS, POSITIVE_INT, Attributes, one_of
from oneflow_iree.ir.sizes import Extent
from oneflow_iree.ir.spec import Trait, define
from oneflow_iree.ir.type_rules import expect, type_rule, with_size
from oneflow_iree.ir.types import FLOAT32, INT8, INT32, TensorType
from oneflow_iree.lowering.builder.generic import elementwise
from oneflow_iree.lowering.builder.movement import pad
from oneflow_iree.lowering.builder.tensors import Size, Tensor, product, static
from oneflow_iree.lowering.registry import Context, lowers
from oneflow_iree.ops.convolutions import WINDOW
from oneflow_iree.ops.int8 import check_sum_length
from oneflow_iree.support.errors import Error
from oneflow_iree.toolchain.target import VectorUnit
from oneflow_iree.transforms.matching import narrow_weight
from oneflow_iree.transforms.quantization.headroom import has_headroom
from oneflow_iree.transforms.rewrite import Rewriter

_FEWEST_INT8_LANES, _LANES_OF_AVX512 = 4, 16


def is_linear(op: Op) -> bool:
    is_plain = not op.attributes["transpose_a"] and op.attributes.get("alpha", 1) == 1
    return is_plain and op.operands[1].type.rank == 2 and has_constant_weight(op)


def _suits_matmul(op: Op, unit: VectorUnit) -> bool:
    return is_linear(op) and _suits_dot_product(op, unit)


def rows_by_weight(graph: Graph) -> dict[object, list[Extent]]:
    """Of the linear layers in float32, by their weight's name and whether its rows are filters."""
    found: dict[object, list[Extent]] = {}
    for op in (x for x in graph.ops() if x.name == "matmul" and has_kernel_types(x)):
        if is_linear(op) and (key := _weight_key(op)):
            found.setdefault(key, []).append(sizes.product(op.result.type.sizes[:-1]))
    return found


def _weight_key(layer: Op) -> tuple[str, bool] | None:
    weight = narrow_weight(layer.operands[1]) or layer.operands[1]
    variable = weight.produced_by("variable") if layer.name == "matmul" else None
    return (variable.attributes["op_name"], layer.attributes["transpose_b"]) if variable else None


def shared_tile(rows: Extent, uses: Sequence[Extent], filters: int, unit: VectorUnit) -> Tile:
    """For one of the layers that share a weight. All get one width, so that it is packed once."""
    lanes = lanes_for(filters, unit)
    vectors = best_width(uses, filters, lanes, unit.registers)
    return best_tile(rows, filters, lanes, unit.registers, vectors, vectors)


def _suits_conv(op: Op, unit: VectorUnit) -> bool:
    return (
        op.attributes["data_format"] == "channels_last"
        and has_static_weight(op)
        and min(op.attributes["padding_before"]) >= 0
        and not is_depthwise(op)
        and _suits_dot_product(op, unit)
    )


def _suits_dot_product(op: Op, unit: VectorUnit) -> bool:
    """In int8, the kernel takes a few channels at a time, and gives its sums as floats."""
    x, groups = op.operands[0].type, op.attributes.get("groups", 1)
    if x.dtype == FLOAT32 or not unit.dot_product:
        return x.dtype == FLOAT32
    cast = op.result.only_user
    is_cast = cast is not None and cast.name == "cast" and cast.result.type.dtype == FLOAT32
    fills_steps = groups == 1 or x.shape[-1] // groups % DOT_PRODUCTS[unit.dot_product].terms == 0
    return is_cast and fills_steps and op.result.type.shape[-1] // groups >= _FEWEST_INT8_LANES


def _use_matmul(rewriter: Rewriter, unit: VectorUnit) -> None:
    (x, weight), given = rewriter.op.operands[:2], {}
    if stored := narrow_weight(weight):
        weight, given = stored, {"weight_format": stored.type.dtype.name}
    if not rewriter.op.attributes["transpose_b"]:
        weight = rewriter.transpose(weight, [1, 0])
    _pack(rewriter, "packed_matmul", x, weight, unit, **given)


def _use_conv(rewriter: Rewriter, unit: VectorUnit) -> None:
    op = rewriter.op
    given = {name: op.attributes[name] for name in (*WINDOW, "groups")}
    x, padding = _unpadded(op)
    if image := interleaved_input(rewriter, op, op.operands[0]):
        x, padding = image, {"padding_before": (0, 0)}
    _pack(rewriter, "packed_conv", x, op.operands[1], unit, **given | padding)


def _unpadded(op: Op) -> tuple[Value, dict[str, Any]]:
    """`quantize` pads a convolution's input with its zero point, in an op of its own."""
    x, pad = op.operands[0], op.operands[0].produced_by("pad")
    if not pad or x.type.dtype != INT8 or any(op.attributes["padding_before"]):
        return x, {}
    batch, *spatial, channels = pad.attributes["padding_before"]
    if batch or channels or not is_even_padding(pad):
        return x, {}
    value = pad.attributes["integral_constant_value"]
    if not -128 <= value <= 127:
        return x, {}
    return pad.operands[0], {"padding_before": spatial, "padding_value": value}


def _pack(
    rewriter: Rewriter, name: str, x: Value, weight: Value, unit: VectorUnit, **given: Any
) -> None:
    """The first axis of `weight` is the filters."""
    op, groups, filters = rewriter.op, given.get("groups", 1), weight.type.shape[0]
    pixels, lanes = sizes.product(op.result.type.sizes[:-1]), lanes_for(filters // groups, unit)
    dot, tile = None, best_tile(pixels, filters // groups, lanes, unit.registers)
    if unit.dot_product and x.type.dtype == INT8:
        has_room = unit.dot_product == "pmaddwd" and _has_headroom(rewriter, weight)
        given["dot_product"] = "pmaddubsw" if has_room else unit.dot_product
        dot = DOT_PRODUCTS[given["dot_product"]]
        x = (
            quantized_image(rewriter, x, unit, dot, given)
            or quantized_in_one_pass(rewriter, x, unit, dot.input, given)
            or x
        )
        weight = _in_whole_steps(rewriter, weight, dot.terms)
        tile = _int8_tile(pixels, filters // groups, unit, dot)
    if uses := rewriter.once(rows_by_weight).get(_weight_key(op)):
        tile = shared_tile(pixels, uses, filters, unit)
    given |= {"filters": filters, "rows": tile.rows, "lanes": lanes}
    if name == "packed_conv" and not dot:
        panels = filters_in_panels(rewriter, weight, groups, tile)
        replace_with_post_ops(rewriter, name, [x, panels], **given)
        return
    terms = math.prod(weight.type.shape[1:])
    by_filter = rewriter.reshape(weight, [groups, filters // groups, terms])
    inputs = [x, in_panels(rewriter, by_filter, tile, dot.terms if dot else 1)]
    if dot and dot.is_unsigned:
        offsets = _integers(rewriter, TensorType((1, terms), INT8), -128)
        starts = rewriter.add("integer_matmul", [offsets, by_filter], transpose_b=True)
        inputs.append(rewriter.reshape(starts, [filters]))
    replace_with_post_ops(rewriter, name, inputs, **given)


def _int8_tile(rows: Extent, filters: int, unit: VectorUnit, dot: DotProduct) -> Tile:
    lanes, registers = lanes_for(filters, unit), unit.registers - dot.spare_registers
    if dot.steps == 1 and lanes < _LANES_OF_AVX512:
        return best_tile(rows, filters, lanes, registers)
    # The weights of two steps would not stay in registers for more. With AVX-512 more are no
    # faster, and two make the whole panels that it takes to quantise the result.
    vectors = min(math.ceil(filters / lanes), 2)
    return best_tile(rows, filters, lanes, registers, vectors, vectors)


def _has_headroom(rewriter: Rewriter, weight: Value) -> bool:
    weight, axis = behind_transposes(weight)
    variable = weight.produced_by("variable")
    array = rewriter.graph.weights.get(variable.attributes["op_name"]) if variable else None
    return array is not None and has_headroom(np.moveaxis(array, axis, -1))


def _in_whole_steps(rewriter: Rewriter, weight: Value, terms: int) -> Value:
    """With channels of zeros. The lowering adds as many to the input."""
    *leading, channels = weight.type.shape
    if not channels % terms:
        return weight
    zeros = _integers(rewriter, weight.type.with_shape(*leading, -channels % terms), 0)
    return rewriter.add("concat", [weight, zeros], axis=len(leading))


def _integers(rewriter: Rewriter, result: TensorType, number: int) -> Value:
    value = {"is_floating_value": False, "integer_value": number}
    return rewriter.add("constant", [], result, shape=result.shape, dtype=result.dtype, **value)


for _name, _suits, _use in (
    ("matmul", _suits_matmul, _use_matmul),
    ("conv", _suits_conv, _use_conv),
):
    register(
        Kernel(
            f"{_name}-kernel",
            f"packed_{_name}",
            (_name, f"integer_{_name}"),
            _suits,
            _use,
            is_contraction=True,
            variants=(f"quantizing_{_name}",),
        )
    )

# With int8 weights, the sums become float32 before the post-ops. If the dot product takes an
# unsigned input, the first operand has -128 times the sum of each filter's weights.
_SIGNATURE, _TRAITS = (
    "in weight operands*? -> out",
    Trait.OURS | Trait.READS_IN_PLACE | Trait.PER_SAMPLE,
)
_PACKED = {
    **dict.fromkeys(("filters", "rows", "lanes"), POSITIVE_INT),
    "dot_product": one_of("none", *DOT_PRODUCTS),
    "weight_format": WEIGHT_FORMAT,
    "paired": False,
    **POST_OPS,
}
_OF_CONV = {"groups": POSITIVE_INT.defaulting_to(1), "padding_value": 0, **WINDOW}
define("packed_matmul", _SIGNATURE, _TRAITS, **_PACKED)
define("packed_conv", _SIGNATURE, _TRAITS, **_OF_CONV, **_PACKED)
# The same, followed by `checked_quantize`.
_BOTH = "in weight multiplier operands*? -> out quantized"
_QUANTIZING = {**_PACKED, **QUANTIZING, **CHECKED_AT}
define("quantizing_matmul", _BOTH, _TRAITS, **_QUANTIZING)
# Its integers can have a `border` of so many lines and columns, which stand for 0.
define("quantizing_conv", _BOTH, _TRAITS, border=INTS.defaulting_to(()), **_OF_CONV, **_QUANTIZING)
type_rule("packed_conv")(windows_type)


@type_rule("packed_matmul")
def _packed_matmul(x: TensorType, *_: object, filters: int) -> TensorType:
    expect(x.rank, "needs an input of rank 1 or more")
    return with_size(x, -1, filters).with_dtype(FLOAT32)


@type_rule("quantizing_matmul quantizing_conv")
def _quantizing(
    x: TensorType, _weight: object, multiplier: TensorType, *_: object, attributes: Attributes
) -> list[TensorType]:
    filters = attributes["filters"]
    if "groups" in attributes:
        result = windows_type(x, attributes=attributes, filters=filters)
    else:
        result = _packed_matmul(x, filters=filters)
    integers = quantized_type(result, multiplier, stored_as=attributes["stored_as"])
    if border := attributes.get("border"):
        integers = padded_images(integers, border)
    return [result, integers]


@lowers("packed_matmul", "packed_conv")
def packed_layer(x: Tensor, weight: Tensor, operands: list[Tensor], *, context: Context) -> Tensor:
    layer = _prepared(x, weight, operands, context)
    return run_tasks(layer.name, layer.inputs, layer.shape, layer.gemm, layer.products)


@lowers("quantizing_matmul", "quantizing_conv")
def quantizing_layer(
    x: Tensor, weight: Tensor, multiplier: Tensor, operands: list[Tensor], *, context: Context
) -> list[Tensor | None]:
    return run_and_quantize(_prepared(x, weight, operands, context), multiplier, context)


def _prepared(x: Tensor, weight: Tensor, operands: list[Tensor], context: Context) -> Layer:
    given = context.attributes
    name, window = ("conv", window_dims(x, context)) if "groups" in given else ("matmul", [])
    filters, groups = given["filters"], given.get("groups", 1)
    shape = [*x.shape[: -1 - len(window)], *(dim.step.size for dim in window), filters]
    dot, lanes = DOT_PRODUCTS.get(given["dot_product"]), given["lanes"]
    taps, together = tuple(static(dim.tap.size) for dim in window), dot.terms if dot else 1
    channels = static(x.shape[-1]) + (-static(x.shape[-1]) % together if groups == 1 else 0)
    terms, width = (
        math.prod(taps) * channels // groups,
        weight.type.shape[2] if weight.rank > 2 else 0,
    )
    narrow = None if dot else FORMATS.get(given["weight_format"])
    if not dot:
        require_float32(x, *[weight] * (not narrow or weight.dtype != narrow.storage))
    at_once = together * dot.steps if dot else 1
    is_whole = not (channels % (groups * at_once) or filters % groups or width % lanes)
    panel = (terms // together, width, together) if dot else (terms, width)
    fits = is_whole and terms and width > 0 and lanes <= filters // groups
    if not fits or weight.shape != (groups * math.ceil(filters // groups / width), *panel):
        raise Error(f"has the weight {weight.type}, which does not fit {x.type} and its attributes")
    fill = given.get("padding_value", 0)
    starts = operands[: bool(dot.is_unsigned if dot else given["paired"])]
    if dot:
        check_sum_length(math.prod(taps) * static(x.shape[-1]) // groups)
        x = as_stored(x, dot.input)
        _check_integers(dot, lanes, x, weight, [y.type for y in starts], filters)
        fill += 128 * dot.is_unsigned
        if x.dtype != dot.input:  # Once here, since the kernel reads each element for many filters.
            x = elementwise(lambda y: y ^ -128 if dot.is_unsigned else y, x, dtype=dot.input)
    before: list[Size] = [*[0] * (x.rank - 1 - len(window)), *(y.padding for y in window), 0]
    after = [
        *before[: -1 - len(window)],
        *(y.padding_after for y in window),
        channels - x.shape[-1],
    ]
    if any(dim.padding for dim in window) or after[-1]:
        x = (
            pad(x, before, after, fill)
            if dot or fill
            else padded(x, before[1:-1], after[1:-1], lanes)
        )
    strides, dilations = tuple(s.stride for s in window), tuple(s.dilation for s in window)
    post_ops = PostOps.of(context, operands[len(starts) :], shape)
    tile, panels = Tile(given["rows"], width // lanes, lanes), static(weight.shape[0])
    tiles = tiles_of_a_task(static(weight.shape[1]), product(shape[:-1]), tile)
    kind = PairedGemm if given["paired"] else Gemm
    kernel = kind(tile, panels, post_ops, groups, taps, strides, dilations, dot, narrow, tiles)
    if isinstance(kernel, PairedGemm):
        operands = [kernel.of_rows(x, weight, starts, shape), *operands]
    return Layer(name, kernel, [x, weight, *operands], shape, product(shape) * terms)


def _check_integers(
    dot: DotProduct, lanes: int, x: Tensor, weight: Tensor, starts: list[TensorType], filters: int
) -> None:
    if weight.dtype != INT8 or x.dtype not in (INT8, dot.input) or x.type.is_empty:
        raise Error(f"needs int8 elements, but has {x.type} and {weight.type}")
    if lanes not in dot.lanes:
        raise Error(f"has a dot product for {', '.join(map(str, dot.lanes))} lanes, not {lanes}")
    if starts != [TensorType((filters,), INT32)] * dot.is_unsigned:
        raise Error("needs an int32 for each filter as its first operand")
