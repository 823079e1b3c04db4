# What keeps the time to compile, and the memory of a call, from growing faster than the program.
# REQUIRES: oneflow, host-cpu
# RUN: %pytest %s

import numpy as np
import oneflow as flow
import pytest

import oneflow_iree as ofi


def test_a_long_chain_of_elementwise_ops_is_cut_into_pieces():
    def chain(x, y):
        for _ in range(300):
            x = x + y
        return x

    x, y = np.float32([[0, 1], [2, 3]])
    model = ofi.compile(chain, x, y)
    assert model.mlir("linalg").count("util.optimization_barrier") == 2
    assert model(x, y).tolist() == [600, 901]


def test_millions_of_indices_are_checked_by_their_extremes():
    table, ids = np.float32([5, 6, 7]), np.arange(2**20 + 3) % 3
    model = ofi.compile(lambda x, i: flow.index_select(x, 0, i), table, ids)
    assert "@extremes" in model.mlir("linalg")
    np.testing.assert_array_equal(model(table, ids), table[ids])
    for place, wrong in ((0, 3), (-1, -1), (2**19, 2**40)):
        spoilt = ids.copy()
        spoilt[place] = wrong
        with pytest.raises(ofi.InputError, match="out of range"):
            model(table, spoilt)
