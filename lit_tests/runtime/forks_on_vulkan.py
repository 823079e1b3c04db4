# A forked child cannot use its parent's Vulkan driver, so it calls through another process.
# REQUIRES: has-vulkan, host-cpu
# RUN: %python %s

import os
import signal
import sys
from pathlib import Path

import numpy as np

import oneflow_iree as ofi

program = Path(__file__).parents[1] / "quantization" / "Inputs" / "two_layers.mlir"
model = ofi.compile(program, device="vulkan")


def check():
    result = model(np.float32([[1, 0, 0], [0, 0, 2]]))
    np.testing.assert_allclose(result, [[-0.25, 1.4], [1.04, -1.96]], rtol=1e-5)


check()
if not (child := os.fork()):
    signal.alarm(300)  # A hang must not outlive the test.
    check()
    sys.exit()
assert os.waitpid(child, 0)[1] == 0
check()
