# In random int8 networks, the kernels of each x86 processor give what the plain ops give.
# REQUIRES: oneflow, x86_64, host-cpu
# RUN: %pytest -o pythonpath=%S/Inputs %s

import random

import numpy as np
import pytest
from oneflow import nn
from processors import UNITS, processor_with

import oneflow_iree as ofi
from oneflow_iree.testing import seeded

CHANNELS = (1, 3, 4, 5, 8, 12, 16, 20, 24, 32, 33, 48, 64, 72, 96, 128, 192)
SIDES = (1, 2, 3, 5, 7, 8, 13, 14, 28)


class Residual(nn.Sequential):
    def forward(self, x):
        return x + super().forward(x)


def layer(rng, is_image, inputs, outputs, stride=1):
    if not is_image:
        return nn.Linear(inputs, outputs, bias=rng.random() < 0.8)
    side, dilation = rng.choice([1, 1, 3, 3, 5]), rng.choice([1, 1, 1, 2])
    groups = rng.choice([n for n in (1, 1, 1, 1, 2, 4, inputs) if inputs % n == outputs % n == 0])
    padding, bias = side // 2 * dilation, rng.random() < 0.8
    return nn.Conv2d(inputs, outputs, side, stride, padding, dilation, groups, bias)


def network(rng):
    """With the shape of its input. Its activations do not round, so both forms round alike."""
    is_image, channels, steps = rng.random() < 0.6, rng.choice(CHANNELS), []
    batch, sides = rng.choice([1, 1, 2, 3, 5]), rng.choices(SIDES, k=2)
    shape = (batch, channels, *sides) if is_image else (batch, *sides[: rng.randrange(2)], channels)
    for _ in range(rng.randint(2, 4)):
        width = rng.choice(CHANNELS[2:])
        activation = rng.choice([nn.ReLU, nn.ReLU, nn.ReLU6, nn.Identity, nn.LeakyReLU])()
        if rng.random() < 0.3:
            out, back = layer(rng, is_image, channels, width), layer(rng, is_image, width, channels)
            steps += [Residual(out, nn.ReLU(), back), activation]
            continue
        steps += [layer(rng, is_image, channels, width, rng.choice([1, 1, 2])), activation]
        steps += [nn.MaxPool2d(3, 2, 1)] * (is_image and rng.random() < 0.15)
        channels = width
    return seeded(nn.Sequential(*steps)), shape


def outcome(model, x):
    try:
        return model(x)
    except ofi.InputError:
        return None


def check(seed):
    rng, values = random.Random(seed), np.random.default_rng(seed)
    module, shape = network(rng)
    axes = rng.choice([[], [], [0], range(len(shape))])
    free = {0: f"n{0}"} if axes else {}
    free |= {
        axis: f"n{axis}" for axis in axes if axis != (1 if len(shape) == 4 else len(shape) - 1)
    }
    batches = [(values.uniform(-1, 1, shape).astype(np.float32),) for _ in range(32)]
    given = {"dynamic": {0: free} if free else None}
    with processor_with([*UNITS][seed % len(UNITS)]):
        fast = ofi.quantize(module, batches, **given)
        given |= {"table": fast.table, "disable": ["conv-kernel", "matmul-kernel"]}
        plain = ofi.quantize(module, batches[:1], **given)
        assert "dot_product" not in plain.mlir("optimized")
        for call in range(12):
            sizes = [rng.choice(SIDES) if axis in free else n for axis, n in enumerate(shape)]
            x = values.uniform(-1, 1, sizes).astype(np.float32)
            x[rng.randrange(len(x))] *= 1.2 ** max(call - 3, 0)
            found, expected = outcome(fast, x), outcome(plain, x)
            assert (found is None) == (expected is None)
            if expected is not None:
                np.testing.assert_allclose(found, expected, atol=1e-5)


@pytest.mark.parametrize("seed", range(4))
def test_the_results_and_the_refusals_are_the_same(seed):
    check(seed)
