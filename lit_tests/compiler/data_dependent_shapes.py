# REQUIRES: oneflow, slow
# RUN: %pytest %s
"""Sizes that come from data, and recurrent layers, beyond one compiled call."""

import numpy as np
import oneflow as flow
from oneflow import nn

import oneflow_iree as ofi
from oneflow_iree.testing import seeded


def test_a_bundle_finds_the_sizes_of_each_call(tmp_path):
    def program(x, end):
        kept = x[x > 0]
        return kept[:end], *flow.unique(kept, return_counts=True)

    example = np.float32([1, 2, 3, 4]), np.array(2)
    ofi.compile(program, *example, dynamic={0: {0: "n"}}).save(tmp_path / "model")
    loaded = ofi.load(tmp_path / "model")
    for values in ([3, -1, 3, 2, 0], [-1, -2], [5], [], [4, 1, 1]):
        x = np.float32(values)
        wanted = x[x > 0][:-1], *np.unique(x[x > 0], return_counts=True)
        assert [y.tolist() for y in loaded(x, np.array(-1))] == [y.tolist() for y in wanted]


def test_quantize_gets_a_recurrent_layer_unrolled():
    layer = seeded(nn.GRU(16, 16))
    x = np.random.default_rng(0).standard_normal((3, 2, 16)).astype(np.float32)
    wanted = layer(flow.tensor(x))[0].numpy()
    np.testing.assert_allclose(ofi.quantize(layer, [x])(x)[0], wanted, atol=0.05)
