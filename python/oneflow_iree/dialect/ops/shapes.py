"""Ops that move elements without changing them."""

from oneflow_iree.dialect.attributes import INT, INTS, SIZE, SIZES
from oneflow_iree.dialect.spec import define

RESHAPES = ("reshape", "expand_dims", "squeeze")

define(
    "identity amp_white_identity amp_black_identity to_contiguous", "in -> out", elementwise=True
)
define("reshape", "in -> out", shape=SIZES)
define("reshape_like", "in like -> out")
define("expand", "in -> out", expand_shape=SIZES)
define("broadcast_like", "x like -> y", broadcast_axes=INTS)
define("expand_dims", "in -> out", axis=INT)
define("squeeze", "in -> out", axes=INTS)
define("transpose", "input -> output", perm=INTS)
define("slice", "x -> y", start=SIZES, stop=SIZES, step=INTS)
define("slice_update", "ref value -> y", start=SIZES, stop=SIZES, step=INTS)
define("narrow", "in -> out", dim=INT, start=SIZE, length=SIZE)
define("split_like", "in like* -> out*", axis=INT)
define("concat stack", "in* -> out", axis=INT, ignored="max_dim_size")
define(
    "pad",
    "x -> y",
    padding_before=SIZES,
    padding_after=SIZES,
    floating_constant_value=0.0,
    integral_constant_value=0,
    ignored="padding",
)
