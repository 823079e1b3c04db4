# The int8 kernels take in the ops around a layer. They must leave alone, or get right, what is
# nearly what `quantize` writes.
# REQUIRES: oneflow, x86_64, host-cpu, slow-cases
# RUN: %pytest -o pythonpath=%S/Inputs %s
import numpy as np
import pytest
from nearby import check_near
from oneflow import nn

import oneflow_iree as ofi
from oneflow_iree.testing import seeded

PROGRAMS = {
    "image": ("quantize_image", nn.Conv2d(3, 8, 3, padding=1), (1, 3, 4, 4)),
    "two_layers": (
        "quantizing_conv -pad",
        nn.Sequential(nn.Conv2d(4, 192, 1, bias=False), nn.Conv2d(192, 8, 3, padding=1)),
        (1, 4, 4, 4),
    ),
    "linear": ("checked_quantize", nn.Linear(8, 8), (8, 8)),
}


@pytest.mark.parametrize("name", PROGRAMS)
def test_near(name):
    gives, layer, shape = PROGRAMS[name]
    x = np.random.default_rng(0).uniform(-1, 1, shape).astype(np.float32)
    check_near(gives, ofi.quantize(seeded(layer), [x])._first.portable, x)
