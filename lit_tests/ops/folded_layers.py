# REQUIRES: oneflow
# RUN: %differential %s
"""Layers beside a batch norm or a padding that the passes must leave alone, or fold with care."""

import numpy as np
import oneflow as flow
import oneflow.nn.functional as F
from oneflow import nn

from oneflow_iree.testing import case, f32, seeded

# Every axis has one size, so a wrong axis gives wrong values and not an error.
CUBE, IMAGE = f32(3, 3, 3), f32(3, 3, 3, 3)
NORM, IMAGE_NORM = seeded(nn.BatchNorm1d(3)), seeded(nn.BatchNorm2d(3))
CONV = seeded(nn.Conv2d(3, 3, 3, padding=1))


def weight(*shape):
    return flow.tensor(np.random.default_rng(shape).uniform(-1, 1, shape).astype(np.float32))


def along(axis, name, layer, x):
    """Eager's kernel takes only the axis 1."""
    statistics = (NORM.running_mean, NORM.running_var, NORM.weight, NORM.bias)

    def normalized(y):
        mean, variance, gamma, beta = (x.numpy() for x in statistics)
        last = (y.swapaxes(axis, -1) - mean) / np.sqrt(variance + np.float32(1e-5)) * gamma + beta
        return last.swapaxes(axis, -1)

    case(
        f"batch_norm/{name}",
        lambda x: flow._C.normalization(layer(x), *statistics, axis=axis, is_training=False),
        x,
        expected=lambda x: normalized(layer(flow.tensor(x)).numpy()),
    )


MATRIX, MATRICES, ROW, BIASES = weight(3, 3), weight(3, 3, 3), weight(3), weight(2, 1, 3)
for name, (program, *inputs) in {
    "weight_as_input": (lambda x, w: IMAGE_NORM(F.conv2d(x, w)), IMAGE, f32(3, 3, 1, 1)),
    "bias_as_input": (lambda x, b: NORM(x @ MATRIX + b), f32(3, 3), f32(3)),
    "bias_of_another_axis": (lambda x: IMAGE_NORM(CONV(x) + ROW), IMAGE),
    "matmul_across_its_rows": (lambda x: NORM(x @ MATRIX), CUBE),
}.items():
    case(f"batch_norm/{name}", program, *inputs, ops="normalization")
along(2, "bias_that_broadcasts", lambda x: x @ MATRIX + BIASES, f32(3, 3))
along(2, "conv_across_its_rows", CONV, IMAGE)
along(3, "conv_across_its_columns", CONV, IMAGE)
along(2, "matmul_along_its_columns", lambda x: x @ MATRIX + ROW, CUBE)
along(2, "a_weight_for_each_sample", lambda x: x @ MATRICES, CUBE)

PADDED = f32(2, 3, 5, 6)
for name, (amounts, value, x) in {
    "even": ((2, 2, 1, 1), 0, PADDED),
    "uneven": ((2, 1, 0, 1), 0, PADDED),
    "ones": ((1, 1, 1, 1), 1, PADDED),
    "channels": ((1, 1, 0, 0, 1, 1), 0, f32(2, 1, 5, 6)),
    "batch": ((1, 1, 0, 0, 0, 0, 1, 1), 0, PADDED),
}.items():
    case(f"pad/{name}", lambda x, a=amounts, v=value: CONV(F.pad(x, a, value=v)), x)
