# Each kind of layer in int8, against eager. They are branches of one model, to share its compiles.
# REQUIRES: oneflow
# RUN: %pytest %s
import os
import re
import subprocess
import sys

import numpy as np
import oneflow as flow
import pytest
from oneflow import nn

import oneflow_iree as ofi
from oneflow_iree.testing import seeded

BRANCHES = [
    "padded",
    "depthwise",
    "grouped",
    "left",
    "batched",
    "reused",
    "two_activations",
    "silent",
]


class Kinds(nn.Module):
    def __init__(self):
        super().__init__()
        self.padded = nn.Sequential(nn.Conv2d(4, 6, 3, stride=2, padding=1), nn.BatchNorm2d(6))
        self.depthwise = nn.Conv1d(5, 10, 3, padding=2, dilation=2, groups=5)
        self.grouped = nn.Conv2d(4, 6, 1, groups=2)
        self.left = nn.Parameter(flow.zeros(3, 5))
        self.batched = nn.Parameter(flow.zeros(2, 8, 3))
        self.reused = nn.Linear(8, 8)
        self.silent = nn.Linear(8, 2)

    def forward(self, image, tokens, mask):
        scores = flow.matmul(tokens, tokens.transpose(1, 2), alpha=0.25) + mask
        return {
            "padded": self.padded(image),
            "depthwise": self.depthwise(tokens),
            "grouped": self.grouped(image),
            "left": flow.matmul(self.left, tokens),
            "batched": flow.matmul(tokens, self.batched),
            "reused": self.reused(self.reused(tokens).tanh()),
            "two_activations": flow.matmul(scores.sigmoid(), tokens),
            "silent": self.silent(flow.relu(tokens - 100)),
        }


def batch(seed):
    """No pixel is near 0, so padding with a wrong value shows. One channel is always 0."""
    rng = np.random.default_rng(seed)
    image = rng.uniform(1, 3, (2, 4, 5, 5)) * np.reshape([1, -1, 0, 4], (4, 1, 1))
    mask = np.where(np.arange(5) < 3 + seed % 2, 0, np.finfo(np.float32).min)
    return np.float32(image), np.float32(rng.uniform(-1, 1.5, (2, 5, 8))), np.float32(mask)


@pytest.fixture(scope="module")
def module():
    kinds = seeded(Kinds())
    with flow.no_grad():
        kinds.reused.weight[0] = 0
    return kinds


@pytest.fixture(scope="module")
def model(module):
    return ofi.quantize(module, (batch(seed) for seed in range(40)))


@pytest.mark.parametrize("branch", BRANCHES)
def test_each_is_near_eager(module, model, branch):
    exact = module(*map(flow.tensor, batch(99)))[branch].numpy()
    found = model(*batch(99))[branch]
    assert (found.shape, found.dtype) == (exact.shape, exact.dtype)
    # About five steps of int8.
    assert np.abs(found - exact).max() < 0.02 * np.ptp(exact)


def test_only_the_layer_that_saw_only_zeros_is_in_float(model):
    lines = model.mlir("optimized").splitlines()
    products = [line for line in lines if re.search(r"oneflow.\w*(matmul|conv)", line)]
    (floating,) = (line for line in products if "xi8>" not in line)
    assert len(products) == 10
    assert floating.endswith("tensor<2x5x2xf32>")


def test_layers_are_named_for_their_modules_and_weights(model):
    assert list(model.table.ranges) == [
        *("matmul", "padded.0", "depthwise", "grouped", "left", "batched", "reused"),
        *("matmul#2", "silent"),
    ]


def test_a_reused_weight_is_stored_once_and_in_int8(model):
    stored = [line for line in model.mlir().splitlines() if "variable" in line and "8x8x" in line]
    assert len(stored) == 1
    assert stored[0].endswith("tensor<8x8xi8>")


@pytest.mark.parametrize("value", [np.nan, -np.inf])
def test_a_value_that_int8_cannot_carry_fails_the_call(model, value):
    image, tokens, mask = batch(0)
    image[1, 3, 4, 4] = value
    with pytest.raises(ofi.ExecutionError, match=r"given a NaN or an infinity.*'padded.0'"):
        model(image, tokens, mask)


def test_so_does_one_that_arises_inside(model):
    image, tokens, mask = batch(0)
    with pytest.raises(ofi.ExecutionError, match="given a NaN or an infinity"):
        model(image, tokens, mask * np.nan)


def test_the_bundle_runs_without_oneflow(model, tmp_path):
    model.save(tmp_path / "m.ofi")
    np.savez(tmp_path / "x.npz", *batch(7))
    (tmp_path / "oneflow.py").write_text("import os; os._exit(9)")
    code = (
        "import numpy as np, oneflow_iree as ofi\n"
        "np.savez('y.npz', **ofi.load('m.ofi')(*np.load('x.npz').values()))"
    )
    environment = {**os.environ, "PYTHONPATH": str(tmp_path)}
    subprocess.run([sys.executable, "-c", code], cwd=tmp_path, env=environment, check=True)
    np.testing.assert_equal(dict(np.load(tmp_path / "y.npz")), model(*batch(7)))
