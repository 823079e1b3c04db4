# Random networks of real sizes match eager, alone and as training steps, with each processor's tiles.
# REQUIRES: oneflow, host-cpu, slow
# RUN: %pytest -o pythonpath=%S/Inputs %s

import random

import numpy as np
import pytest
from drawn_networks import network
from oneflow import nn, optim

import oneflow_iree as ofi
from oneflow_iree.testing import seeded
from oneflow_iree.toolchain.target import Target, VectorUnit

UNITS = VectorUnit(16, 32), VectorUnit(8, 16), VectorUnit(4, 32)


class Step(nn.Graph):
    """Its batch norms keep their statistics, as in fine-tuning."""

    def __init__(self, model):
        super().__init__()
        self.model = model
        self.add_optimizer(optim.SGD(model.parameters(), lr=1.0, momentum=0.9))

    def build(self, x):
        y = self.model(x)
        (y - 0.3).square().mean().backward()
        return y


def check(seed, is_step):
    rng = random.Random(seed)
    model, shape, axes = network(rng)
    free = rng.choice([[], [], [0], axes, [rng.choice(axes)]])
    x, model = np.random.default_rng(seed).standard_normal(shape, np.float32), seeded(model).eval()
    dynamic = {0: {axis: f"n{axis}" for axis in free}} if free else None
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Target, "vector_unit", UNITS[seed % len(UNITS)])
        report = ofi.verify(Step(model) if is_step else model, x, dynamic=dynamic, repeats=1)
    assert report.ok, str(report)


@pytest.mark.parametrize("seed", range(12))
def test_a_network(seed):
    check(seed, is_step=False)


@pytest.mark.parametrize("seed", range(6))
def test_a_training_step(seed):
    check(seed, is_step=True)
