# REQUIRES: oneflow
# RUN: %pytest %s
"""A table that a release saved still fits its model. Never write these samples again."""

from pathlib import Path

import numpy as np
import oneflow as flow

import oneflow_iree as ofi

INPUTS = Path(__file__).parent / "Inputs"
X = np.float32(np.sin(np.arange(8) ** 2)).reshape(1, 2, 2, 2)


class Biases(flow.nn.Module):
    """A batch norm after a convolution's own bias, and after two that are written by hand."""

    def __init__(self):
        super().__init__()
        self.own = flow.nn.Conv2d(2, 2, 1)
        self.stored = flow.nn.Conv2d(2, 2, 1, bias=False)
        self.reshaped = flow.nn.Conv2d(2, 2, 1)
        self.norm = flow.nn.BatchNorm2d(2)
        self.shaped = flow.nn.Parameter(flow.zeros(2, 1, 1))
        self.flat = flow.nn.Parameter(flow.zeros(2))
        for index, (_, x) in enumerate(sorted(self.named_parameters())):
            x.data.copy_(flow.tensor([0.5, -1, 0.75, 1.5][: x.numel()]).view(x.shape) + index / 8)

    def forward(self, x):
        x = self.norm(self.own(x))
        x = self.norm(self.stored(x) + self.shaped)
        return self.norm(self.reshaped(x) + self.flat.view(2, 1, 1))


def test_batch_norms_fold_only_where_they_did_when_the_table_was_saved():
    model = ofi.quantize(Biases().eval(), [(X,)], table=INPUTS / "table_of_biases.json")
    expected = [5.35315, 5.720759, 5.5914, 6.301511, 1.007804, -1.663414, 6.258514, 3.48384]
    np.testing.assert_allclose(model(X).ravel(), expected, rtol=1e-5)
