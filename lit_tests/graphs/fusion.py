# REQUIRES: oneflow
# RUN: %differential %s
import numpy as np
import oneflow as flow
from spellings import FUSED, KEPT, by_coordinates, into_its_own_table, plain, scaled, sorted_first

from oneflow_iree.testing import case, f32, i64

QUICK = ("own_table", "heads", "many_scales", "shared_by_a_batch", "from_the_end", "slices")
for name, (program, *inputs) in FUSED.items():
    case(name, program, *inputs, slow=name not in QUICK)
for name, (program, *inputs) in KEPT.items():
    case(f"kept/{name}", program, *inputs, slow=True)
case(
    "dynamic_width",
    plain,
    f32(5, "w"),
    *[i64("e", low=0, high=5)] * 2,
    sizes=[{"w": 1, "e": 3}, {"w": 300, "e": 20}],
)

HALVES = np.arange(42, dtype=np.float16).reshape(2, 21)
case(
    "float16",
    scaled,
    HALVES,
    np.int64([0, 1]),
    np.int64([1, 1]),
    np.float16([[2], [0.5]]),
    expected=np.stack([HALVES[0] * 0, HALVES[0] * 2 + HALVES[1] / 2]),
)
case(
    "unfused/into_a_slice",
    lambda x, targets, rows: flow.index_add(x[3:], 0, targets, rows),
    f32(9, 7),
    i64(4, low=0, high=6),
    f32(4, 7),
)
case("no_edges", plain, f32(3, 2), i64(0), i64(0), expected=np.zeros((3, 2), np.float32))
case(
    "nan_stays_in_its_row",
    scaled,
    np.float32([[np.inf], [1], [np.nan]]),
    np.int64([0, 0, 1, 2]),
    np.int64([0, 0, 1, 2]),
    np.float32([[1], [-1], [2], [0]]),
)
case(
    "largest/nan_and_no_update",
    sorted_first(),
    np.float32([9, 9, 9, 9]),
    np.int64([0, 0, 0, 1, 1, 2]),
    np.float32([1, np.nan, 2, -3, -2, -np.inf]),
    expected=np.float32([np.nan, -2, -np.inf, 9]),
)

OUT = "index is out of range for the size"
for name, program, sources, targets in (
    ("source", into_its_own_table, [0, 3], [0, 0]),
    ("negative_source", into_its_own_table, [-1, 0], [0, 0]),
    ("huge_target", into_its_own_table, [0, 0], [0, 2**62]),
    ("negative_target", into_its_own_table, [0, 0], [-1, 0]),
    ("source_before_the_start", by_coordinates, [0, -4], [0, 0]),
    ("source_far_before_the_start", by_coordinates, [-(2**40), 0], [0, 0]),
    ("target_before_the_start", by_coordinates, [0, 0], [-51, 0]),
):
    case(f"bad/{name}", program, f32(3, 2), np.int64(sources), np.int64(targets), raises=OUT)
