# A bump's two sides at once: an error on the base must not wait for the candidate, or leave it.
# RUN: %pytest %s

import time

import psutil
import pytest

from oneflow_iree.checks.bump.sides import Attempt, Side, side_by_side
from oneflow_iree.runtime.devices import find_device
from oneflow_iree.support.errors import Error
from oneflow_iree.toolchain import find_toolchain


@pytest.fixture
def attempts(tmp_path):
    side = Side.of(str(find_toolchain().folder), find_device("cpu"), 120)
    return Attempt.start(side, tmp_path), Attempt.start(side, tmp_path)


def test_an_error_on_the_base_ends_the_candidates_process(attempts):
    base, candidate = attempts

    def work(attempt):
        if attempt is candidate:
            return attempt.run(["sleep", "3600"])
        while not psutil.Process().children():
            time.sleep(0.01)
        raise Error("no such model")

    with pytest.raises(Error, match="no such model"):
        side_by_side(base, candidate, work)
    assert psutil.Process().children() == []


def test_an_error_on_the_candidate_waits_to_be_asked_for(attempts):
    base, candidate = attempts
    result, later = side_by_side(base, candidate, lambda x: 1 / (x is base))
    assert result == 1
    with pytest.raises(ZeroDivisionError):
        later.result()
