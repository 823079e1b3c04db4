# On Vulkan, each call copies from its own inputs.
# REQUIRES: oneflow, has-vulkan, host-cpu
# RUN: %pytest %s

import numpy as np
import oneflow as flow
import pytest

import oneflow_iree as ofi


def shifts(row, x):
    y = x * 2
    y[1:] = y[:-1].clone()
    y[0] = row
    return x[0], y


def writes_a_row(index, x):
    y = x * 2
    y[index] = x[0]
    return x[1], y


@pytest.mark.parametrize("program", [shifts, writes_a_row])
def test_each_call_gives_its_own_results(program):
    inputs = np.arange(600, dtype=np.float32).reshape(50, 4, 3)
    calls = [(-x[1] if program is shifts else np.array(i % 4), x) for i, x in enumerate(inputs)]
    model = ofi.compile(program, *calls[0], device="vulkan")
    for given in calls:
        expected = [x.numpy() for x in program(*map(flow.tensor, given))]
        np.testing.assert_equal(list(model(*given)), expected)
