"""Ops that only a program with dynamic sizes has."""

from oneflow_iree.dialect.attributes import DTYPE, SIZE, one_of
from oneflow_iree.dialect.spec import define
from oneflow_iree.formulas import RELATIONS

# The 0-d tensor `scale * of ** power`, such as the 1/n of a mean.
define("size", "-> out", ours=True, of=SIZE, scale=1.0, power=1.0, dtype=DTYPE)
# It refuses a call whose sizes the program itself would not take.
define(
    "require_size", "->", ours=True, left=SIZE, relation=one_of(*RELATIONS), right=SIZE, reason=""
)
