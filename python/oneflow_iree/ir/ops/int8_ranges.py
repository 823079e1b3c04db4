"""Ours, not OneFlow's: the check that an int8 layer's input is like its calibration data."""

from oneflow_iree.ir.attributes import FLOAT
from oneflow_iree.ir.spec import Trait, define

# Gives x. The call fails if, for an index of the first axis, what `x * multiplier` has below `low`
# and above `high` is over `share` of its norm; with `check_finite`, also on a NaN or an infinity.
define(
    "check_range",
    "x multiplier -> y",
    Trait.ELEMENTWISE | Trait.OURS,
    low=FLOAT,
    high=FLOAT,
    share=FLOAT,
    check_finite=False,
)
