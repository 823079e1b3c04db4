# A CPU kernel must leave alone, or get right, what is nearly a program that it takes.
# REQUIRES: oneflow, host-cpu, slow-cases
# RUN: %pytest -o pythonpath=%S/Inputs %s
import oneflow as flow
import oneflow.nn.functional as F
import pytest
from nearby import check_near, weight
from resized import check_resized

from oneflow_iree.testing import f32, i64

MATRIX, VECTOR, POINTWISE = weight(16, 16), weight(16), weight(4, 4, 1, 1)
EXPANSION, DEPTHWISE, TABLE = weight(16, 4, 1, 1), weight(16, 1, 2, 2), weight(32, 16)
FILTERS, BATCH = weight(32, 32, 3, 3) / 16, f32(4, 32, 32)
SQUARE, IMAGE, IDS = f32(16, 16), f32(1, 4, 4, 4), i64(16, low=0, high=16)


def masked(x, y):
    """As the gradient of a ReLU is."""
    return flow.where(y <= flow.zeros(()), flow.zeros(()), x @ MATRIX)


def channels_last(x):
    y = F.conv2d(x, POINTWISE)
    return flow.cat([y[:, 1:], y], 1).sum(2, keepdim=True), y.sum((0, 2, 3))


def attention(queries, keys, values):
    def heads(x):
        return x.reshape(*x.shape[:2], 2, 16).permute(0, 2, 1, 3)

    weights = (heads(queries) @ heads(keys[:, :3]).transpose(2, 3)).softmax(3)
    return (weights @ heads(values.narrow(1, 0, 3))).permute(0, 2, 1, 3).flatten(2)


def messages(x, sources, targets, weights):
    return flow.index_add(flow.zeros(*x.shape), 0, targets, x.index_select(0, sources) * weights)


def rms_norm(x):
    return x * (x.square().mean(1, keepdim=True) + 0.5).rsqrt() * VECTOR


PROGRAMS = {
    "post_ops": ("-add -relu", lambda x, y: (x @ MATRIX + VECTOR).relu() * y, SQUARE, SQUARE),
    "post_ops/product": ("-mul", lambda x, a, b: x @ MATRIX + a * b, SQUARE, SQUARE, f32(16, 1)),
    "post_ops/mask": ("-where", masked, SQUARE, SQUARE),
    "channels_last": ("packed_conv", channels_last, IMAGE),
    "pool": ("window_maximum", lambda x: F.max_pool2d(F.conv2d(x, EXPANSION), 2, 1, 1), IMAGE),
    "inverted_residual": (
        "expanding_depthwise_conv",
        lambda x: F.conv2d(F.conv2d(x, EXPANSION) + VECTOR[:, None, None], DEPTHWISE, groups=16),
        IMAGE,
    ),
    "attention": ("attention", attention, f32(1, 2, 32), f32(1, 5, 32), f32(1, 5, 32)),
    "rms_norm": ("-reduce", rms_norm, SQUARE),
    "strided": (
        "strided_matmul",
        lambda x, y: (x @ y.transpose(1, 2)).transpose(0, 1),
        BATCH,
        BATCH,
    ),
    "strided/one_matrix": ("strided_matmul", lambda x, y: x @ y, BATCH, f32(32, 32)),
    "winograd": ("winograd_conv", lambda x: F.conv2d(x, FILTERS, padding=1), f32(1, 32, 16, 16)),
    "sorted_edges": ("sort_edges", messages, SQUARE, IDS, IDS, f32(16, 1)),
    "tied_embedding": (
        "panel_rows",
        lambda ids: F.linear(F.embedding(ids, TABLE).tanh(), TABLE),
        i64(2, low=0, high=16),
    ),
}


@pytest.mark.parametrize("name", PROGRAMS)
def test_near(name):
    check_near(*PROGRAMS[name])


@pytest.mark.parametrize("name", PROGRAMS)
def test_resized(name):
    check_resized(*PROGRAMS[name])
