"""The ops that `--use-kernels` makes. The kernels trust their shapes, so these check them."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from oneflow_iree.ir.attributes import FLOAT, FLOATS, POSITIVE_INT, AttributeKind
from oneflow_iree.ir.spec import Trait, define
from oneflow_iree.ir.type_rules import type_rule, unchanged, with_size
from oneflow_iree.ir.types import BOOL, FLOAT32, INT8, INT16, TensorType
from oneflow_iree.lowering.builder import Size, Tensor, elementwise, product, static
from oneflow_iree.lowering.builder.kernels import run_kernel
from oneflow_iree.lowering.builder.tensors import differ, type_of
from oneflow_iree.lowering.builder.windows import Layout, WindowDim, padded_for, slides
from oneflow_iree.lowering.kernels.attention import KEYS_AT_A_TIME, Attention, Heads
from oneflow_iree.lowering.kernels.dense import Dense, WorkgroupTile
from oneflow_iree.lowering.kernels.epilogue import ACTIVATION_STEPS, Epilogue
from oneflow_iree.lowering.kernels.statistics import ChannelMean, RowNormalization
from oneflow_iree.lowering.kernels.tiles import SUMS_OF_PAIRS
from oneflow_iree.lowering.kernels.windows import Windows
from oneflow_iree.lowering.registry import Context, lowers
from oneflow_iree.ops.attention import CONTEXT, SCORES, SOFTMAX_STEPS, PackedHeads, SoftmaxSteps
from oneflow_iree.ops.convolutions import WINDOW, image_type, window_counts
from oneflow_iree.ops.int8 import check_sum_length
from oneflow_iree.support.errors import Error

PRODUCT_KERNELS = ("packed_matmul", "packed_conv", "depthwise_conv", "attention")

BINARY_STEPS = ("add", "multiply")
"""Each takes the next of the operands, which has the result's type or one value a channel."""

_FLOATS_ON_STACK = 7680
# One tile of sums, `rows` by some vectors of `lanes`, stays in registers.
_TILE: dict[str, Any] = {"rows": POSITIVE_INT, "lanes": POSITIVE_INT}

_LAYOUT = Layout("channels_last")
_WINDOW = ("kernel_size", "strides", "dilation_rate", "padding_before")


def widest_attention(head_size: int) -> int:
    """How many queries fit on the stack, with their context, their scores and a row of a mask."""
    return _FLOATS_ON_STACK // (2 * head_size + KEYS_AT_A_TIME + 1)


def _steps(value: Any) -> tuple[str, ...] | None:
    known = (*BINARY_STEPS, *ACTIVATION_STEPS)
    is_valid = isinstance(value, tuple | list) and all(x in known for x in value)
    return tuple(value) if is_valid else None


def vector_starts(channels: int, lanes: int, count: int) -> list[int]:
    """Where each vector begins. Those that would pass the end overlap the ones before them."""
    return [min(index * lanes, channels - lanes) for index in range(count)]


# What is done to each element of a result before it is stored.
_EPILOGUE: dict[str, Any] = {
    "steps": AttributeKind("a list of steps, such as add and relu", _steps, ()),
    "step_values": FLOATS.defaulting_to(()),
}

# The weight is [panel, term of the sum, column]. A panel has the filters of one tile, as
# `vector_starts` places them in their group. With int8 operands it is [panel, pair of terms,
# column, 2], and the sums become float32 before the steps; that is for x86 alone.
define(
    "packed_matmul",
    "in weight operands*? -> out",
    Trait.OURS,
    filters=POSITIVE_INT,
    **_TILE,
    **_EPILOGUE,
)


@type_rule("packed_matmul")
def _packed_matmul(x: TensorType, *_: object, filters: int) -> TensorType:
    return with_size(x, -1, filters).with_dtype(FLOAT32)


@lowers("packed_matmul")
def packed_matmul(
    x: Tensor, weight: Tensor, operands: list[Tensor], *, filters: int, context: Context
) -> Tensor:
    if x.rank == 0:
        raise Error("needs an input of rank 1 or more")
    return _dense("matmul", x, weight, operands, [*x.shape[:-1], filters], [], 1, context)


define(
    "packed_conv",
    "in weight operands*? -> out",
    Trait.OURS,
    filters=POSITIVE_INT,
    groups=POSITIVE_INT.defaulting_to(1),
    padding_value=0,
    **WINDOW,
    **_TILE,
    **_EPILOGUE,
)
# These three take images. The weight is [height, width, channel].
define(
    "depthwise_conv",
    "in weight operands*? -> out",
    Trait.OURS,
    **WINDOW,
    lanes=POSITIVE_INT,
    **_EPILOGUE,
)
define("window_maximum", "in -> out", Trait.OURS, **WINDOW, ceil_mode=False, lanes=POSITIVE_INT)


@type_rule("packed_conv depthwise_conv window_maximum")
def _windows_type(
    x: TensorType,
    *_: object,
    kernel_size: Sequence[int],
    strides: Sequence[int],
    dilation_rate: Sequence[int],
    padding_before: Sequence[int],
    ceil_mode: bool = False,
    filters: int | None = None,
) -> TensorType:
    window = (kernel_size, strides, dilation_rate, padding_before)
    counts = window_counts(x.sizes[1:-1], *window, ceil_mode)
    return image_type(x, "channels_last", counts, filters).with_dtype(FLOAT32)


@lowers("packed_conv")
def packed_conv(
    x: Tensor,
    weight: Tensor,
    operands: list[Tensor],
    *,
    filters: int,
    groups: int,
    context: Context,
) -> Tensor:
    window = _window(x, context)
    shape = [x.shape[0], *(slide.step.size for slide in window), filters]
    return _dense("conv", x, weight, operands, shape, window, groups, context)


def _dense(
    name: str,
    x: Tensor,
    weight: Tensor,
    operands: list[Tensor],
    shape: list[Size],
    window: Sequence[WindowDim],
    groups: int,
    context: Context,
) -> Tensor:
    is_integer = x.dtype == weight.dtype == INT8 and not x.type.is_empty
    if not is_integer:
        require_float32(x, weight)
    rows, lanes = context.attributes["rows"], context.attributes["lanes"]
    channels, filters = static(x.shape[-1]), static(shape[-1])
    taps = tuple(static(slide.tap.size) for slide in window)
    terms = math.prod(taps) * channels // groups
    width = weight.type.shape[2] if weight.rank > 2 else 0
    is_whole = not (channels % (groups * (1 + is_integer)) or filters % groups or width % lanes)
    panel = (terms // 2, width, 2) if is_integer else (terms, width)
    fits = is_whole and terms and width > 0 and lanes <= filters // groups
    if not fits or weight.shape != (groups * math.ceil(filters // groups / width), *panel):
        raise Error(f"has the weight {weight.type}, which does not fit {x.type} and its attributes")
    if is_integer:
        check_sum_length(terms)
        if lanes not in SUMS_OF_PAIRS:
            raise Error(f"takes int8 in vectors of 4, 8 or 16 lanes, not {lanes}")
        # Once here, since the kernel reads each element for many filters.
        x = elementwise(lambda element: element, x, dtype=INT16)
    if any(slide.padding for slide in window):
        x = padded_for(x, _LAYOUT, window, context.attributes["padding_value"])
    pixels = product(shape[:-1])
    share = WorkgroupTile.of(pixels, rows, weight.type.shape, weight.dtype.itemsize)
    strides, dilations = tuple(s.stride for s in window), tuple(s.dilation for s in window)
    epilogue = _epilogue(operands, shape, context)
    kernel = Dense(rows, lanes, share, epilogue, groups, taps, strides, dilations)
    workgroups = share.workgroups(pixels, static(weight.shape[0]))
    products = pixels * terms * filters
    return run_kernel(name, [x, weight, *operands], shape, FLOAT32, workgroups, kernel, products)


@lowers("depthwise_conv")
def depthwise_conv(
    x: Tensor, weight: Tensor, operands: list[Tensor], *, context: Context
) -> Tensor:
    require_float32(weight)
    if weight.shape != (*context.attributes["kernel_size"], *x.shape[-1:]):
        raise Error(f"has the weight {weight.type}, which does not fit {x.type} and its attributes")
    return _windows("depthwise_conv", x, [weight, *operands], context)


@lowers("window_maximum")
def window_maximum(x: Tensor, *, context: Context) -> Tensor:
    return _windows("window_maximum", x, [], context)


def _windows(name: str, x: Tensor, others: list[Tensor], context: Context) -> Tensor:
    attributes = context.attributes
    _require_image(x, attributes["lanes"])
    shape = (x.shape[0], *(slide.step.size for slide in _window(x, context)), x.shape[3])
    epilogue = _epilogue(others[1:], shape, context) if others else Epilogue()
    taps, strides, dilations, padding = (attributes[name] for name in _WINDOW)
    kernel = Windows(attributes["lanes"], taps, strides, dilations, padding, epilogue)
    products = product([*shape, *kernel.kernel]) if others else 0
    return run_kernel(
        name, [x, *others], shape, FLOAT32, kernel.workgroups(shape), kernel, products
    )


define("channel_mean", "in -> out", Trait.OURS, lanes=POSITIVE_INT)


@type_rule("channel_mean")
def _channel_mean(x: TensorType) -> TensorType:
    return image_type(x, "channels_last", (1, 1))


@lowers("channel_mean")
def channel_mean(x: Tensor, *, lanes: int) -> Tensor:
    _require_image(x, lanes)
    shape, kernel = (x.shape[0], 1, 1, x.shape[3]), ChannelMean(lanes)
    return run_kernel("channel_mean", [x], shape, FLOAT32, kernel.workgroups(shape), kernel)


# `layer_normalization` over the last axis.
define("row_normalization", "x gamma beta -> y", Trait.OURS, epsilon=FLOAT, lanes=POSITIVE_INT)
type_rule("row_normalization")(unchanged)


@lowers("row_normalization")
def row_normalization(
    x: Tensor, gamma: Tensor, beta: Tensor, *, epsilon: float, lanes: int
) -> Tensor:
    require_float32(x, gamma, beta)
    if not x.rank or not gamma.shape == beta.shape == x.shape[-1:] or static(x.shape[-1]) % lanes:
        raise Error(f"needs whole vectors in a row of {x.type}, and a scale and shift of its size")
    kernel = RowNormalization(lanes, epsilon)
    workgroups = kernel.workgroups(x.shape)
    return run_kernel("normalization", [x, gamma, beta], x.shape, FLOAT32, workgroups, kernel)


def require_float32(*tensors: Tensor) -> None:
    for x in tensors:
        if x.dtype != FLOAT32 or x.type.is_empty:
            raise Error(f"needs float32 elements, but has {x.type}")


def _require_image(x: Tensor, lanes: int) -> None:
    require_float32(x)
    if x.rank != 4 or static(x.shape[3]) < lanes:
        raise Error(f"needs images of {lanes} channels or more, not {x.type}")


def _window(x: Tensor, context: Context) -> list[WindowDim]:
    attributes = context.attributes
    if any(amount < 0 for amount in attributes["padding_before"]):
        raise Error("does not take negative padding")
    kernel, strides, dilations, padding = (attributes[name] for name in _WINDOW)
    sizes = _LAYOUT.split(x.shape)[2]
    return slides(sizes, kernel, strides, dilations, padding, attributes.get("ceil_mode", False))


def _epilogue(operands: Sequence[Tensor], shape: Sequence[Size], context: Context) -> Epilogue:
    steps, values = context.attributes["steps"], context.attributes["step_values"]
    operand_count = sum(step in BINARY_STEPS for step in steps)
    value_count = sum(len(ACTIVATION_STEPS.get(step, ())) for step in steps)
    if (len(operands), len(values)) != (operand_count, value_count):
        raise Error(f"needs {operand_count} operands and {value_count} values for its steps")
    require_float32(*operands)
    for x in operands:
        if x.rank not in (1, len(shape)) or any(map(differ, x.shape, shape[-x.rank :])):
            raise Error(f"cannot combine {x.type} with its result, {type_of(shape, FLOAT32)}")
    return Epilogue(steps, values)


# `attention_scores`, `masked_softmax` and `attention_context` in one, with no tensor of scores.
define(
    "attention",
    "query key value operands*? -> context",
    Trait.OURS,
    **SCORES | CONTEXT,
    steps=SOFTMAX_STEPS,
    vectors=POSITIVE_INT,
    **_TILE,
)


@type_rule("attention")
def _attention(query: TensorType, *_: object, heads: int, head_size: int) -> TensorType:
    return query.with_shape(*query.sizes[:2], heads * head_size)


@lowers("attention")
def attention(
    query: Tensor, key: Tensor, value: Tensor, operands: list[Tensor], *, context: Context
) -> Tensor:
    given = context.attributes
    split = PackedHeads(given["heads"], given["head_size"], given["layout"])
    require_float32(query, key, value, *(x for x in operands if x.dtype != BOOL))

    def heads_in(packed: Tensor, name: str) -> Heads:
        offset, stride = given[f"{name}_offset"], given[f"{name}_stride"]
        split.check(packed, offset, stride)
        return Heads(offset, stride, given.get(f"{name}_scale", 1))

    places = heads_in(query, "query"), heads_in(key, "key"), heads_in(value, "value")
    steps, tile = SoftmaxSteps(given["steps"]), (given["rows"], given["vectors"], given["lanes"])
    kernel = Attention(split.count, split.size, split.layout, *places, steps, *tile)
    if kernel.width > widest_attention(split.size):
        raise Error(f"cannot keep {kernel.width} queries of {split.size} features on the stack")
    (batch, queries), (key_batch, keys) = (kernel.batch_and_tokens(x.shape) for x in (query, key))
    if differ(batch, key_batch) or any(map(differ, key.shape[:2], value.shape[:2])):
        raise Error(f"cannot attend from {query.type} to {key.type} and {value.type}")
    steps.check(operands, (batch, split.count, queries, keys), FLOAT32)
    shape = (*query.shape[:2], split.count * split.size)
    inputs, products = [query, key, value, *operands], batch * queries * keys * (2 * shape[2])
    workgroups = kernel.workgroups(shape)
    return run_kernel("attention", inputs, shape, FLOAT32, workgroups, kernel, products)
