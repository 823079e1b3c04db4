# REQUIRES: slow, oneflow, host-cpu
# RUN: %pytest %s
"""One weight of over 2 GB, whose last bytes decide the result. It takes about 10 GB of memory."""

import numpy as np
import oneflow as flow

import oneflow_iree as ofi

ROWS, COLUMNS = 140_000, 4096


def test_a_matmul_and_a_gather_through_a_bundle(tmp_path):
    table = flow.arange(ROWS, dtype=flow.float32)[:, None] % 1000 + flow.arange(COLUMNS) % 2
    assert table.numel() * 4 > 2**31
    x, rows = np.zeros((1, COLUMNS), np.float32), np.int64([1, ROWS - 1])
    x[0, -1] = 2
    path = tmp_path / "large.ofi"
    ofi.compile(lambda x, rows: (flow.nn.functional.linear(x, table), table[rows]), x, rows).save(
        path
    )
    products, gathered = ofi.load(path)(x, rows)
    path.unlink()
    np.testing.assert_array_equal(products[0], (np.arange(ROWS) % 1000 + 1) * 2)
    np.testing.assert_array_equal(gathered, rows[:, None] % 1000 + np.arange(COLUMNS) % 2)
