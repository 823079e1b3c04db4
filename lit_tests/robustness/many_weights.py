# REQUIRES: oneflow
# RUN: %pytest %s %if !slow %{ -k "not 501" %}
"""Over 1,000 weights share a parameter for each dtype."""

import numpy as np
import oneflow as flow
import pytest
from oneflow import nn

import oneflow_iree as ofi
from oneflow_iree.testing import seeded


class Deep(nn.Module):
    def __init__(self, depth):
        super().__init__()
        self.layers = nn.ModuleList(nn.Linear(5, 5) for _ in range(depth))
        self.table = nn.Parameter(flow.randn(7, 5))
        self.register_buffer("rows", flow.tensor([[3], [0], [6]]))
        self.register_buffer("scale", flow.tensor([0.3, 1, 2, 3, 4], dtype=flow.float64))

    def forward(self, x):
        for layer in self.layers:
            x = x + flow.tanh(layer(x)) / 32
        # In a pool, the table would be written to in place.
        changed = flow.tensor_scatter_nd_update(self.table, self.rows, x)
        return changed, x.double() * self.scale, self.table


@pytest.mark.parametrize("depth", [3, 501])
def test_each_call_reads_the_right_slices(depth, monkeypatch):
    if depth == 3:  # As many as 1,000 take long to compile.
        monkeypatch.setattr("oneflow_iree.lowering.weights._MOST_PARAMETERS", 5)
    module = seeded(Deep(depth))
    model = ofi.compile(module, np.zeros((3, 5), np.float32))
    assert (
        model.mlir("linalg").count("util.global private") == 4
    )  # The pools of two dtypes, and table and rows.
    for seed in range(3):
        x = flow.tensor(np.random.default_rng(seed).standard_normal((3, 5), np.float32))
        for actual, expected in zip(model(x), module(x), strict=True):
            np.testing.assert_allclose(actual.numpy(), expected.numpy(), rtol=1e-4, atol=1e-5)
