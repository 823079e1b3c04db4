"""Our own ops that lower to vector kernels for a CPU. `--use-kernels` makes them.

They depend on the target, so no bundle stores them. Channels are the last axis throughout.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from oneflow_iree.ir.attributes import FLOAT, FLOATS, POSITIVE_INT, AttributeKind
from oneflow_iree.ir.ops.attention import CONTEXT, SCORES, SOFTMAX_STEPS
from oneflow_iree.ir.ops.convolutions import WINDOW, image_type, window_counts
from oneflow_iree.ir.spec import Trait, define
from oneflow_iree.ir.type_rules import type_rule, unchanged, with_size
from oneflow_iree.ir.types import FLOAT32, TensorType

PRODUCT_KERNELS = ("packed_matmul", "packed_conv", "depthwise_conv", "attention")

BINARY_STEPS = ("add", "multiply")
"""Each takes the next of the operands, which has the result's type or one value a channel."""

ACTIVATION_STEPS: dict[str, tuple[str, ...]] = {
    **dict.fromkeys(("relu", "sigmoid", "silu", "tanh", "hardsigmoid", "hardswish", "mish"), ()),
    **dict.fromkeys(("gelu", "fast_gelu", "quick_gelu"), ()),
    "leaky_relu": ("alpha",),
    "hardtanh": ("min_val", "max_val"),
}
"""Each is the op of its name, and takes these attributes from `step_values`."""

KEYS_AT_A_TIME = 48
_FLOATS_ON_STACK = 7680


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
# One tile of sums, `rows` by some vectors of `lanes`, stays in registers.
_TILE: dict[str, Any] = {"rows": POSITIVE_INT, "lanes": POSITIVE_INT}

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
define("channel_mean", "in -> out", Trait.OURS, lanes=POSITIVE_INT)

# `layer_normalization` over the last axis.
define("row_normalization", "x gamma beta -> y", Trait.OURS, epsilon=FLOAT, lanes=POSITIVE_INT)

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


@type_rule("packed_matmul")
def _packed_matmul(x: TensorType, *_: object, filters: int) -> TensorType:
    return with_size(x, -1, filters).with_dtype(FLOAT32)


@type_rule("packed_conv depthwise_conv window_maximum")
def _windows(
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


@type_rule("channel_mean")
def _channel_mean(x: TensorType) -> TensorType:
    return image_type(x, "channels_last", (1, 1))


@type_rule("attention")
def _attention(query: TensorType, *_: object, heads: int, head_size: int) -> TensorType:
    return query.with_shape(*query.sizes[:2], heads * head_size)


type_rule("row_normalization")(unchanged)
