# REQUIRES: oneflow, has-vulkan, host-cpu
# RUN: %pytest %s
"""Whatever the Vulkan driver, a call gives the right result or an error."""

import os
import subprocess
import sys

import numpy as np
import pytest

import oneflow_iree as ofi
from oneflow_iree.runtime.devices import find_device
from oneflow_iree.toolchain import find_toolchain

# As a driver with an LLVM of its own does, once OneFlow is in the process.
CLASH = """
import os, sys, iree.runtime
open_device = iree.runtime.get_device
def get_device(*args, **kwargs):
    return os.abort() if "oneflow" in sys.modules else open_device(*args, **kwargs)
iree.runtime.get_device = get_device
"""
CALL = """
import numpy, oneflow, oneflow_iree
x = numpy.float32([1, 2])
print(oneflow_iree.compile(lambda x: x * 2, x, device="vulkan")(x))
"""


def test_a_driver_that_aborts_beside_oneflow_gets_its_own_process(tmp_path):
    (tmp_path / "sitecustomize.py").write_text(CLASH)
    variables = {**os.environ, "PYTHONPATH": str(tmp_path)}
    printed = subprocess.check_output([sys.executable, "-c", CALL], env=variables, text=True)
    assert printed == "[2. 4.]\n"


def test_a_loop_that_cannot_be_cut_into_pieces():
    def best(x):
        return x.topk(2, dim=0).indices

    short, long = (np.arange(n, dtype=np.float32) for n in (65_000, 70_000))
    model = ofi.compile(best, short, device="vulkan")
    assert model(short).tolist() == [64_999, 64_998]
    if "llvmpipe" in find_device("vulkan").connection(find_toolchain()).description:
        with pytest.raises(ofi.Error, match=r"vulkan_drivers\.py:\d+: .*would cut short"):
            model(long)
    else:
        assert model(long).tolist() == [69_999, 69_998]
