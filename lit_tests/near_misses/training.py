# The kernels of a training step must leave alone, or get right, what they nearly take.
# REQUIRES: oneflow, host-cpu, slow-cases
# RUN: %pytest -o pythonpath=%S/Inputs %s
import numpy as np
import oneflow as flow
import oneflow.nn.functional as F
import pytest
from nearby import check_near, weight
from resized import check_resized

from oneflow_iree.testing import f32, i64

SQUARE, IMAGE, IDS = f32(64, 64), f32(1, 4, 4, 4), i64(64, low=0, high=64)
CLIPPED = np.random.default_rng(0).uniform(-1, 2, (64, 64)).clip(0, 1).astype(np.float32)
OF_STRIDED = f32(1, 4, 3, 3), IMAGE, f32(4, 4, 2, 2)


class Step(flow.nn.Module):
    """The passes take a program for a training step if it overwrites enough state."""

    def __init__(self, function):
        super().__init__()
        self.function = function
        self.register_buffer("first", weight(128, 128))
        self.register_buffer("second", weight(128, 128))

    def forward(self, *inputs):
        self.first.copy_(self.first.abs())
        return self.function(self, *inputs)


def moments(step, gradient):
    step.second.mul_(0.5).add_(gradient)
    step.first.sub_(step.second)
    return gradient


def gradient_of(function, index):
    def program(seed, *inputs):
        inputs = [x.detach().requires_grad_(i == index) for i, x in enumerate(inputs)]
        return flow.autograd.grad(function(*inputs), inputs[index], seed)

    return program


def norm(x, gamma):
    return flow._C.normalization(x, None, None, gamma, gamma, is_training=True)


def with_statistics(x, gamma):
    """As a batch norm that updates its running ones."""
    return norm(x, gamma), x.sum(0), x.var(0)


def through_hardtanh(g, y, matrix):
    is_clipped = flow.logical_or(y == flow.zeros(()), y == flow.ones(()))
    return flow.where(is_clipped, flow.zeros(()), g @ matrix)


def pool(x):
    return F.max_pool2d(F.conv2d(x, flow.ones(4, 1, 1, 1), groups=4), 2, 1, 1)


def depthwise(x, filters):
    return F.conv2d(x, filters, padding=1, groups=4)


def strided(x, filters):
    return F.conv2d(x, filters, stride=2, padding=1)


PROGRAMS = {
    "update": ("overwrite_state -sub", Step(moments), f32(128, 128)),
    "rows": ("fused_rows", Step(lambda _, x, y: (x * y - x.amax(1, True)).sum(0)), SQUARE, f32(64)),
    "rows/variance": ("fused_rows", Step(lambda _, x: x.softmax(1).var(1)), SQUARE),
    "table": ("table_rows", Step(lambda _, x, ids: flow._C.gather(x, ids, axis=0)), SQUARE, IDS),
    "table/sums": (
        "sum_into_table",
        Step(lambda _, x, ids: flow._C.unsorted_segment_sum(x, ids, 0, 64)),
        *(SQUARE, IDS),
    ),
    "data_gradient": ("interleave_phases", gradient_of(strided, 0), *OF_STRIDED),
    "filter_gradient": ("window_products", gradient_of(strided, 1), *OF_STRIDED),
    "depthwise": ("depthwise_data_grad", gradient_of(depthwise, 0), IMAGE, IMAGE, f32(4, 1, 3, 3)),
    "pool": ("window_maximum_grad", gradient_of(pool, 0), f32(1, 4, 5, 5), IMAGE),
    "hardtanh": ("-where", through_hardtanh, SQUARE, CLIPPED, SQUARE),
    "batch_norm/statistics": ("channel_normalization -var", with_statistics, f32(8, 8), f32(8)),
    "batch_norm": (
        "channel_normalization_grad",
        gradient_of(norm, 0),
        f32(8, 8),
        f32(8, 8),
        f32(8),
    ),
}


@pytest.mark.parametrize("name", PROGRAMS)
def test_near(name):
    check_near(*PROGRAMS[name])


@pytest.mark.parametrize("name", [*PROGRAMS][1:])  # The first has the sizes of its state.
def test_resized(name):
    check_resized(*PROGRAMS[name])
