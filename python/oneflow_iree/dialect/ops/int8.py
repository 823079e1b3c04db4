"""Ours, not OneFlow's: what `quantize` makes of matmuls and convolutions."""

from oneflow_iree.dialect.attributes import DATA_FORMAT, POSITIVE_INT
from oneflow_iree.dialect.ops.convolutions import WINDOW
from oneflow_iree.dialect.spec import define

LONGEST_SUM = 2**31 // 128**2 - 1
"""How many products of int8s an int32 can always hold."""

# round(x * multiplier) + zero_point, saturated to int8. That cannot carry a NaN or an infinity,
# so `check_finite` fails the call on one.
define(
    "quantize", "x multiplier -> y", elementwise=True, ours=True, zero_point=0, check_finite=False
)

# These take int8 and give int32. They know of no zero point, so their padding is a plain 0.
define("integer_matmul", "a b -> out", ours=True, transpose_a=False, transpose_b=False)
define(
    "integer_conv",
    "in weight -> out",
    ours=True,
    **WINDOW,
    groups=POSITIVE_INT.defaulting_to(1),
    data_format=DATA_FORMAT,
)
