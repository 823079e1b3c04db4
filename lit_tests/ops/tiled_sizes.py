# Sizes at which IREE's own code generator uses several tiles, and leaves a remainder in each.
# REQUIRES: oneflow
# RUN: %differential %s
import oneflow as flow
import oneflow.nn.functional as F

from oneflow_iree.testing import case, f32

case("matmul", flow.matmul, f32(131, 150), f32(150, 197), slow=True)
case("matmul/transposed", F.linear, f32(131, 150), f32(197, 150), slow=True)
case("matmul/batched", flow.matmul, f32(3, 67, 70), f32(3, 70, 77), slow=True)
case("matmul/vector", flow.mv, f32(301, 150), f32(150), slow=True)
case("matmul/dynamic", flow.matmul, f32("n", 70), f32(70, 77), sizes=[{"n": 131}], slow=True)
case("conv1d", F.conv1d, f32(2, 19, 150), f32(37, 19, 5), slow=True)
case("conv2d", lambda x, w: F.conv2d(x, w, padding=1), f32(2, 19, 35, 37), f32(41, 19, 3, 3))
case("conv2d/pointwise", F.conv2d, f32(1, 67, 17, 19), f32(73, 67, 1, 1), slow=True)
case(
    "conv2d/strided",
    lambda x, w: F.conv2d(x, w, stride=(2, 1), dilation=(1, 2)),
    f32(1, 5, 69, 71),
    f32(37, 5, 3, 3),
    slow=True,
)
case(
    "conv2d/depthwise",
    lambda x, w: F.conv2d(x, w, groups=37),
    f32(2, 37, 35, 37),
    f32(37, 1, 3, 3),
    slow=True,
)
case("max_pool2d", lambda x: F.max_pool2d(x, 3, 2, 1), f32(2, 37, 69, 71), slow=True)
case("avg_pool2d", lambda x: F.avg_pool2d(x, 3, 2, 1), f32(2, 37, 69, 71), slow=True)
case("softmax", lambda x: x.softmax(-1), f32(3, 67, 301), slow=True)
