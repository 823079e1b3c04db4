# REQUIRES: oneflow
# RUN: %differential %s
from oneflow import nn
from training_kernel_cases import CASES

from oneflow_iree.testing import case, f32, seeded

for name, (_, program, inputs, options) in CASES.items():
    case(name, program, *inputs, **options)

# The kernel's sums also update the running statistics.
NORMED = seeded(nn.Sequential(nn.Conv2d(3, 19, 3), nn.BatchNorm2d(19), nn.ReLU())).train()
case("norm/statistics", NORMED, f32("b", 3, 5, 6), sizes=[{"b": 2}, {"b": 1}, {"b": 7}])
case("norm/statistics/rows", seeded(nn.BatchNorm1d(5)).train(), f32(2, 5), slow=True)
