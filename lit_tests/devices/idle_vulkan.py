# A Vulkan device closes with its last model, since its threads may keep two cores busy.
# REQUIRES: has-vulkan, host-cpu
# RUN: %pytest %s

import gc

import numpy as np
import psutil
from lab import SCALE

import oneflow_iree as ofi


def threads_after_a_model():
    model = ofi.compile(SCALE, device="vulkan")
    assert model(np.ones(4, np.float32)).tolist() == [1, 2, 3, 4]
    during = psutil.Process().num_threads()
    del model
    gc.collect()
    return during, psutil.Process().num_threads()


def test_its_threads_end_with_the_last_model():
    for _ in range(2):
        during, after = threads_after_a_model()
        assert after < during


def test_another_model_keeps_it_open():
    first = ofi.compile(SCALE, device="vulkan")
    during, after = threads_after_a_model()
    assert after == during
    assert first(np.ones(4, np.float32)).tolist() == [1, 2, 3, 4]
