# REQUIRES: oneflow
# RUN: %pytest %s
import numpy as np
import oneflow as flow
import pytest

import oneflow_iree as ofi
from oneflow_iree.compiler import Runner
from oneflow_iree.runtime.devices import find_device


class Relu(flow.nn.Graph):
    def build(self, x):
        return flow.relu(x)


def test_cuda_runs_or_says_that_there_is_no_gpu():
    if find_device("cuda").why_unavailable():
        with pytest.raises(ofi.DeviceError, match="it needs an NVIDIA GPU and its driver"):
            Runner(Relu).cuda()
    else:
        assert Runner(Relu).cuda()(np.float32([-1, 2])).tolist() == [0, 2]
