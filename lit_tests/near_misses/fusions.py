# A fusion must leave alone, or get right, what is nearly its pattern. Axes have equal sizes here,
# so that a program with the wrong one is still valid.
# REQUIRES: oneflow, slow-cases
# RUN: %pytest -o pythonpath=%S/Inputs %s
import math

import oneflow as flow
import oneflow.nn.functional as F
import pytest
from nearby import check_near, weight
from resized import check_resized

from oneflow_iree.testing import boolean, f32, f64, i64

GAMMA, BETA, MEAN, VARIANCE = weight(4), weight(4), weight(4), weight(4, low=0) + 0.5
MATRICES, FILTERS = [weight(4, 4) for _ in range(3)], weight(4, 4, 2, 2)
CUBE, LAST_FILTERS = f32(4, 4, 4), weight(4, 2, 2, 4)


def layer_norm(x):
    centered = x - x.mean(2, keepdim=True)
    return centered / ((centered * centered).mean(2, keepdim=True) + 0.5).sqrt() * GAMMA + BETA


def layer_norm_by_variance(x, gamma):
    variance = x.var((1, 2), unbiased=False, keepdim=True)
    return gamma * (x - x.mean((1, 2), keepdim=True)) * (variance + 0.5).rsqrt()


def gelu(x):
    y = x + BETA
    return y * 0.5 * (1 + (y / math.sqrt(2)).erf())


def gelu_by_tanh(x):
    y = x + BETA
    return 0.5 * y * (1 + (math.sqrt(2 / math.pi) * (y + 0.044715 * y.pow(3))).tanh())


def heads(x):
    return x.reshape(*x.shape[:2], 2, 2).permute(0, 2, 1, 3)


def scores(packed):
    return heads(packed[..., :4]) @ heads(packed[..., 4:8]).transpose(2, 3)


def context(weights, packed):
    return (weights @ heads(packed.narrow(2, 1, 4))).permute(0, 2, 1, 3).flatten(2)


def batch_norm(x, axis=1):
    return flow._C.normalization(x, MEAN, VARIANCE, GAMMA, BETA, axis, 0.5, is_training=False)


def channels_last_conv(x):
    return flow._C.conv2d(x, LAST_FILTERS, None, 1, 1, 1, 1, "channels_last")


def messages(x, sources, targets, weights):
    return flow.index_add(x, 0, targets, x.index_select(0, sources) * weights)


def by_expanded_ids(x, sources, targets):
    sources, targets = (ids.unsqueeze(1).expand(-1, x.shape[1]) for ids in (sources, targets))
    return flow.scatter_add(x, 0, targets, flow.gather(x, 0, sources))


def along_columns(x, sources, targets):
    return flow.index_add(x, 1, targets, x[:, sources] / 2)


def largest_last(x, index, updates):
    order = updates.argsort(0)
    return flow.scatter(x, 0, index.gather(0, order), updates.gather(0, order))


IDS = i64(4, low=0, high=4)
PROGRAMS = {
    "layer_norm": ("-reduce", layer_norm, CUBE),
    "layer_norm/variance": ("layer_normalization", layer_norm_by_variance, f64(4, 4, 4), f64(4, 4)),
    "gelu": ("bias_gelu", gelu, f32(4, 4)),
    "gelu/tanh": ("bias_gelu", gelu_by_tanh, f32(4, 4)),
    "softmax": (
        "masked_softmax",
        lambda x, bias, mask: (x / 2 + bias).flatten(0, 1).masked_fill(mask, -3.0).softmax(1),
        *(f32(2, 2, 4), f32(2, 4), boolean(1, 4)),
    ),
    "scores": ("attention_scores", scores, f32(2, 2, 10)),
    "context": ("attention_context", context, f32(2, 2, 2, 2), f32(2, 2, 6)),
    "packed_layers": ("-concat", lambda x: [F.linear(x, w, BETA) for w in MATRICES[:2]], f32(4, 4)),
    "batch_norm/linear": (
        "-normalization",
        lambda x: batch_norm(x @ MATRICES[0] + BETA),
        f32(4, 4),
    ),
    "batch_norm/conv": (
        "-normalization",
        lambda x: batch_norm(F.conv2d(x, FILTERS)),
        f32(1, 4, 5, 5),
    ),
    "batch_norm/channels_last": (
        "-normalization",
        lambda x: batch_norm(channels_last_conv(x), axis=3),
        f32(1, 3, 3, 4),
    ),
    "pad/channels_last": (
        "-pad",
        lambda x: channels_last_conv(F.pad(x, (0, 0, 1, 1, 2, 2))),
        f32(1, 4, 4, 4),
    ),
    "pad": (
        "-pad",
        lambda x: F.conv2d(F.pad(x, (1, 1, 1, 1)), FILTERS, padding=1),
        f32(1, 4, 4, 4),
    ),
    "messages": ("-index_add -gather", messages, f32(4, 4), IDS, IDS, f32(4, 1)),
    "messages/columns": ("-index_add -gather", along_columns, f32(4, 4), IDS, IDS),
    "largest": (
        "dim_scatter_largest",
        largest_last,
        f32(4, 4),
        i64(4, 4, low=0, high=4),
        f32(4, 4),
    ),
    "messages/expanded": ("-dim_gather", by_expanded_ids, f32(4, 4), IDS, IDS),
}


@pytest.mark.parametrize("name", PROGRAMS)
def test_near(name):
    check_near(*PROGRAMS[name])


@pytest.mark.parametrize("name", PROGRAMS)
def test_resized(name):
    check_resized(*PROGRAMS[name])
