"""Tests in the manner of OneFlow's, with one for each way in which a call can end."""

import os
import unittest

from oneflow.test_utils.automated_test_util import autotest, random, random_tensor, torch


@autotest(n=1)
def doubled(_):
    return random_tensor(2, 3, 4).to("cpu") * 2


class Good(unittest.TestCase):
    def test_helper(self):
        doubled(self)

    @autotest(n=50)
    def test_state_and_writes(self):
        x = torch.nn.BatchNorm1d(4)(random_tensor(2, random(5, 9), 4)).detach()
        x[1:] = 2.0

    @autotest()
    def test_left_out(self):
        torch.nn.Dropout(0.5)(random_tensor(2, 9, 9))
        torch.randn(3)
        torch.empty(3)

    @unittest.skip("as OneFlow skips those for several ranks")
    @autotest()
    def test_skipped(self):
        raise AssertionError

    def test_without_autotest(self):
        raise AssertionError


class Bad(unittest.TestCase):
    @autotest()
    def test_abort(self):
        os.abort()

    @autotest()
    def test_refused(self):
        return random_tensor(3, 2, 3, 4).flatten(start_dim=torch.tensor(1))

    @autotest()
    def test_differs(self):
        return torch.log_softmax(random_tensor(2, 3, 1), 1)

    @autotest()
    def test_wrong(self):
        """Eager drops the NaN, and a compiled model keeps it."""
        return torch.tensor([1.0, float("nan"), 3.0]).max()
