"""Masks and numbers that differ between the calls of one case, which only vary its sizes."""

import numpy as np
import oneflow as flow

from oneflow_iree.testing import i64

K = i64("k")
"""An input that is there for its length."""


def ranks(*shape):
    """Each number below the count of elements, in no order."""
    return np.random.default_rng(0).permutation(np.prod(shape)).reshape(shape)


def number(k):
    """Its length, as a tensor's value."""
    return flow.ones_like(k).sum()


def counts(*values):
    return [{"k": k} for k in values]


def with_mask(program):
    """Of a tensor and a mask. The mask has as many true elements as `k` is long, given `ranks`."""
    return lambda x, order, k, *others: program(x, order < number(k), *others)
