# REQUIRES: oneflow
# RUN: %differential %s
from oneflow import nn

from oneflow_iree.testing import case, f32, f64, seeded

case("batch_norm/1d", seeded(nn.BatchNorm1d(5)), f32(4, 5), ops="normalization")
case("batch_norm/1d_sequence", seeded(nn.BatchNorm1d(5)), f32(2, 5, 5))
case("batch_norm/2d", seeded(nn.BatchNorm2d(3, eps=0.3)), f32(2, 3, 4, 5))
case("batch_norm/3d", seeded(nn.BatchNorm3d(3)), f32(2, 3, 2, 3, 4))
case("batch_norm/not_affine", seeded(nn.BatchNorm2d(3, affine=False)), f32(2, 3, 4, 5))
case("batch_norm/float64", seeded(nn.BatchNorm2d(3).double()), f64(2, 3, 4, 5))
case(
    "batch_norm/batch_statistics",
    seeded(nn.BatchNorm2d(3, track_running_stats=False)),
    f32(2, 3, 4, 5),
)
case(
    "batch_norm/after_linear",
    seeded(nn.Sequential(nn.Linear(6, 5), nn.BatchNorm1d(5, eps=0.3))),
    f32(4, 6),
)
case(
    "batch_norm/across_linear_rows",
    seeded(nn.Sequential(nn.Linear(6, 5), nn.BatchNorm1d(5))),
    f32(2, 5, 6),
)
case(
    "batch_norm/training", nn.BatchNorm2d(3), f32(2, 3, 4, 5), raises="batch norm in training mode"
)
case("dropout/eval", nn.Dropout(0.5).eval(), f32(4, 5))
case("dropout/rate_zero", nn.Dropout(0.0), f32(4, 5))
case("dropout/training", nn.Dropout(0.5), f32(4, 5), raises="dropout in training mode")
