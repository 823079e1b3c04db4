# REQUIRES: oneflow, x86_64, host-cpu
# RUN: %pytest %s
"""A cast to float16 rounds as eager does, with an instruction for it or without."""

import numpy as np
import oneflow as flow
import pytest

import oneflow_iree as ofi


@pytest.mark.parametrize("target", ["host", "x86-64"])
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_ties_and_denormals(target, dtype):
    steps = np.arange(-4200, 4200) * 2.0**-26
    x = np.append(
        steps, [1 + 2**-11 + 2**-40, 1 + 3 * 2**-11, 65519, 65520, 7e4, -3.4e38, -np.inf, np.nan]
    ).astype(dtype)
    model = ofi.compile(lambda y: y.to(flow.float16), x, device=ofi.Device("x", target=target))
    found, expected = model(x), flow.tensor(x).to(flow.float16).numpy()
    np.testing.assert_array_equal(found, expected)
    np.testing.assert_array_equal(np.signbit(found[:-1]), np.signbit(expected[:-1]))
