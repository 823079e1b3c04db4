"""Ops that order the elements of the last axis, or search it."""

from oneflow_iree.dialect.attributes import FLOAT, INT, one_of
from oneflow_iree.dialect.spec import define

define("argmax", "in -> out")
define("arg_sort", "in -> out", direction=one_of("ASCENDING", "DESCENDING"))
# Any order will do for an unsorted result.
define("top_k", "in -> out", k=INT, ignored="sorted")
define("in_top_k", "targets predictions -> out", k=INT)
define("median", "input -> output")
define("median_with_indices", "input -> values indices")
define("searchsorted", "sorted_sequence values -> out", out_int32=False, right=False)
define("searchsorted_scalar", "sorted_sequence -> out", values=FLOAT, out_int32=False, right=False)
