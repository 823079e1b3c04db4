# REQUIRES: oneflow, slow, host-cpu
# RUN: %pytest %s
"""Mismatches in which every op is right alone."""

import numpy as np
import oneflow as flow
import pytest
from oneflow import nn

import oneflow_iree as ofi
from oneflow_iree.testing import seeded

IMAGE = np.random.default_rng(0).standard_normal((1, 5, 5, 5), np.float32)
"""With fewer channels, a kernel would pad it."""
WITH_OPTIMIZATIONS = "--iree-opt-data-tiling=true"


@pytest.mark.parametrize("only_with", [None, WITH_OPTIMIZATIONS])
def test_a_fault_that_needs_ops_to_fold(faulty, only_with):
    # Only a convolution pads channels-last, and only once a pass has folded the padding into it.
    pattern = r"(tensor.pad %\w+) low\[0, 1, 1, 0\] high\[0, 1, 1, 0\]"
    shifted = r"\1 low[0, 2, 1, 0] high[0, 0, 1, 0]"
    toolchain = faulty("miscompile", pattern, shifted, only_with=only_with)
    layers = [nn.Softsign() for _ in range(8)] + [nn.ZeroPad2d(1), nn.Conv2d(5, 3, 3), nn.ReLU()]
    found = ofi.verify(seeded(nn.Sequential(*layers)), IMAGE, toolchain=toolchain).localisation
    assert (found.cause, found.op.name, found.op.source.module_path) == (
        "ops together",
        "conv2d",
        "9",
    )
    assert [op.name for op in found.together_with] == ["pad"]
    assert found.triggers.needs_passes
    assert found.triggers.first_pass == "channels-last"
    assert found.triggers.needs_toolchain_optimizations == bool(only_with)


def test_amplified_rounding_is_no_wrong_op():
    report = ofi.verify(
        lambda x: flow.sin(flow.exp(x * 0.5 + 12)).relu(),
        IMAGE,
    )
    assert not report.ok
    assert (report.localisation.cause, report.localisation.op.name) == ("rounding", "sin")
    assert "No op is wrong: rounding errors are amplified by 'oneflow.sin'" in str(report)
