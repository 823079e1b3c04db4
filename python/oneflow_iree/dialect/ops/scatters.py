"""Ops that write at indices that come from data."""

from oneflow_iree.dialect.attributes import FLOAT, INT, SIZE, SIZES
from oneflow_iree.dialect.spec import define

define("dim_scatter_update dim_scatter_add dim_scatter_mul", "input index src -> output", dim=INT)
define(
    "dim_scatter_update_scalar dim_scatter_add_scalar",
    "input index -> output",
    dim=INT,
    src_scalar=FLOAT,
)
define("scatter_nd", "indices updates -> out", shape=SIZES)
define("scatter_nd_like", "like indices updates -> out")
define("tensor_scatter_nd_update", "params updates indices -> out")
define("index_add", "input index source -> output", dim=INT, alpha=1.0)
define("unsorted_segment_sum", "data segment_ids -> out", axis=INT, num_segments=SIZE)
