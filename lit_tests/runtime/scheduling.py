# A call changes its thread's scheduling policy only while it waits, and only from the default.
# REQUIRES: host-cpu, x86_64
# RUN: %pytest %s

import os
from pathlib import Path

import numpy as np
import pytest

import oneflow_iree as ofi
from oneflow_iree.runtime.in_process import _behind_workers

SOURCE = Path(__file__).parents[1] / "quantization" / "Inputs" / "two_layers.mlir"


@pytest.mark.parametrize("policy", [os.SCHED_BATCH, os.SCHED_OTHER])
def test_the_policy_is_put_back(policy):
    model = ofi.compile(SOURCE, threads=2)
    os.sched_setscheduler(0, policy, os.sched_param(0))
    model(np.ones((2, 3), np.float32))
    assert os.sched_getscheduler(0) == policy


def test_also_after_a_failure():
    with pytest.raises(KeyError, match=str(os.SCHED_BATCH)), _behind_workers():
        raise KeyError(os.sched_getscheduler(0))
    assert os.sched_getscheduler(0) == os.SCHED_OTHER
