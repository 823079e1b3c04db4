# REQUIRES: oneflow
# RUN: %differential %s
import oneflow.nn.functional as F
from oneflow import nn

from oneflow_iree.testing import case, f32, f64, i32, seeded

OPS = {"reflect": "reflection_pad", "replicate": "replication_pad"}


def pad(mode, name, x, amounts, slow=True):
    op = f"{OPS[mode]}{len(amounts) // 2}d"
    case(f"{op}/{name}", lambda x: F.pad(x, amounts, mode=mode), x, ops=op, slow=slow)


for mode in OPS:
    pad(mode, "uneven", f32(2, 3, 7), (2, 5), slow=False)
    pad(mode, "uneven", f32(2, 3, 5, 6), (1, 2, 3, 4), slow=False)
    pad(mode, "negative", f32(2, 3, 5, 6), (-2, 3, 2, -1), slow=False)
    pad(mode, "negative", f32(2, 3, 7), (3, -2))
    pad(mode, "widest", f32(1, 2, 3, 4), (3, 3, 2, 2))
    pad(mode, "none", f32(1, 2, 3, 4), (0, 0, 0, 0))
    pad(mode, "no_batch", f32(3, 7), (1, 2))
    pad(mode, "no_batch", f32(3, 4, 5), (1, 2, 0, 1))
    pad(mode, "float64", f64(1, 2, 4, 5), (1, 1, 2, 2))
    pad(mode, "int32", i32(1, 2, 9), (4, 1))
    pad(mode, "wide_rows", f32(1, 2, 3, 64), (8, 8, 1, 1))

pad("replicate", "wider_than_the_input", f32(1, 2, 2, 3), (7, 4, 3, 5), slow=False)
pad("replicate", "one_element", f32(2, 3, 1), (2, 3))
pad("reflect", "one_row", f32(2, 3, 1, 4), (2, 3, 0, 0))
for layer in (nn.ReflectionPad2d, nn.ReplicationPad2d):
    layers = nn.Conv2d(3, 4, 3), layer((1, 2, 0, 3)), nn.Conv2d(4, 2, 3)
    case(f"{layer.__name__}/between_convolutions", seeded(nn.Sequential(*layers)), f32(2, 3, 7, 6))
