"""Ops that read each element at a position computed from its own."""

from oneflow_iree.dialect.attributes import INT, INTS, POSITIVE_INT
from oneflow_iree.dialect.spec import define

define("flip", "x -> y", dims=INTS)
define("roll", "in -> out", shifts=INTS, dims=INTS)
define("diag", "in -> out", diagonal=0)
define("diagonal", "in -> out", offset=0)
define("as_strided", "input -> output", size=INTS, stride=INTS, storage_offset=0)
define("unfold_tensor", "x -> y", dimension=INT, size=POSITIVE_INT, step=POSITIVE_INT)
define("repeat_interleave", "in cumsum -> out", repeat_num=INT)
