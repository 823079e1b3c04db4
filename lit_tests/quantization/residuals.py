# A layer overwrites the residual that it adds, but only if nothing else reads that.
# REQUIRES: oneflow, x86_64, host-cpu
# RUN: %pytest %s

import re

import numpy as np
import pytest
from oneflow import nn

import oneflow_iree as ofi
from oneflow_iree.ir.parser import parse_graph
from oneflow_iree.testing import seeded

WIDTH = 96


class Blocks(nn.Module):
    def __init__(self, returned):
        super().__init__()
        self.returned = returned
        self.layers = nn.ModuleList(nn.Conv2d(WIDTH, WIDTH, 1) for _ in range(8))

    def forward(self, x):
        first, *inner, last = self.layers
        sums = [first(x)]
        for one, other in zip(inner[::2], inner[1::2], strict=True):
            sums.append((other(one(sums[-1]).relu()) + sums[-1]).relu())
        return last(sums[-1]), *(sums[index] for index in self.returned)


def overwritten(model):
    text = model.mlir("linalg")
    tied = re.findall(r"flow\.dispatch .* -> \(.*, (%\d+)", text)
    assert all(re.search(rf"{x}(:\d)? = flow.dispatch", text) for x in tied), "one is a copy"
    return len(tied)


@pytest.mark.parametrize(
    ("returned", "dynamic", "count"), [([3], None, 3), ([3], {0: {0: "n"}}, 3), ([1, 3], None, 2)]
)
def test_the_results_are_those_of_the_plain_ops(returned, dynamic, count):
    *data, x = np.random.default_rng(0).uniform(-1, 1, (21, 3, WIDTH, 5, 7)).astype(np.float32)
    model = ofi.quantize(seeded(Blocks(returned)), data, dynamic=dynamic)
    assert overwritten(model) == count
    kernels = ["conv-kernel", "matmul-kernel"]
    plain = ofi.quantize(seeded(Blocks(returned)), data[:1], table=model.table, disable=kernels)
    for found, expected in zip(model(x), plain(x), strict=True):
        np.testing.assert_allclose(found, expected, atol=1e-5)


class Twice(Blocks):
    def forward(self, x, other):
        return *super().forward(x), self.layers[0](other)


def test_the_result_of_a_layer_that_is_applied_twice_stays():
    data = [tuple(x) for x in np.random.default_rng(0).random((9, 2, 3, WIDTH, 5, 7), np.float32)]
    assert overwritten(ofi.quantize(seeded(Twice([3])), data)) == 2


LAYERS = """
!x = tensor<5x8xf32>
!w = tensor<1x8x8xf32>
!y = tensor<5xFILTERSxf32>
!m = tensor<1xf32>
func.func @f(%x: !x, %v: !w, %w: !w, %m: !m) -> !y {
  %0 = "oneflow.packed_matmul"(%x, %v) {filters = FILTERS, rows = 4, lanes = 4} : (!x, !w) -> !y
  %1:2 = "oneflow.quantizing_matmul"(%x, %w, %m, %0) {filters = FILTERS, rows = 4, lanes = 4,
    low = -100.0, high = 100.0, share = 0.1, post_ops = ["add"]} : (!x, !w, !m, !y) -> (!y, tensor<5xFILTERSxi8>)
  return %1#0 : !y
}"""


@pytest.mark.parametrize(("filters", "columns"), [(8, range(8)), (6, [0, 1, 2, 3, 2, 3, 4, 5])])
def test_vectors_that_overlap_add_the_residual_once(filters, columns):
    model = ofi.compile(parse_graph(LAYERS.replace("FILTERS", str(filters)), "f.mlir"))
    assert overwritten(model) == (filters == 8)
    x, panel = (
        np.arange(40, dtype=np.float32).reshape(5, 8),
        np.eye(8, dtype=np.float32)[:, columns],
    )
    found = model(x, panel[None], panel[None], np.ones(1, np.float32))
    np.testing.assert_array_equal(found, 2 * x[:, :filters])
