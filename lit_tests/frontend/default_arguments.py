# REQUIRES: oneflow, slow
# RUN: %pytest %s

import itertools

import numpy as np
import pytest

import oneflow_iree as ofi
from oneflow_iree.compiler import to_program

X, COUNT = np.ones(3, np.float32), itertools.count()


def test_an_iterator_among_the_defaults_is_harmless_if_only_logged():
    assert to_program(lambda x, count=COUNT: (next(count), x * 2)[1], X).outputs


def test_an_iterator_among_the_defaults_may_be_state():
    with pytest.raises(ofi.Error, match="next call"):
        to_program(lambda x, count=COUNT: x * 2 if next(count) > 500 else x, X)
