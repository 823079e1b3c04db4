# `threads` sizes the pool that a model's calls run on.
# REQUIRES: host-cpu
# RUN: %pytest %s

from pathlib import Path

import numpy as np
import psutil
import pytest

import oneflow_iree as ofi
from oneflow_iree.toolchain import find_toolchain

DOUBLE = """func.func @main(%x: tensor<64xf32>) -> tensor<64xf32> {
  %y = "oneflow.broadcast_add"(%x, %x) : (tensor<64xf32>, tensor<64xf32>) -> tensor<64xf32>
  return %y : tensor<64xf32>
}"""


@pytest.fixture
def program(tmp_path):
    Path(tmp_path, "double.mlir").write_text(DOUBLE)
    return tmp_path / "double.mlir"


def test_each_count_has_one_pool_of_its_size(program, tmp_path):
    x, gained = np.arange(64, dtype=np.float32), []
    ofi.compile(program, threads=1).save(tmp_path / "double.ofi")
    for threads in (2, 7, 7):
        before = psutil.Process().num_threads()
        model = ofi.load(tmp_path / "double.ofi", threads=threads)
        np.testing.assert_array_equal(model(x), 2 * x)
        gained.append(psutil.Process().num_threads() - before)
    # Any other toolchain has its pool in a process of its own.
    assert (gained[1] - gained[0], gained[2]) == (5 * find_toolchain().runs_in_process, 0)


def test_a_tiny_program_runs_on_the_callers_thread(program, tmp_path):
    Path(tmp_path, "large.mlir").write_text(DOUBLE.replace("64", "100000"))
    models = [ofi.compile(path) for path in (program, tmp_path / "large.mlir")]
    assert [model._first.threads for model in models] == [1, None]


@pytest.mark.parametrize("threads", [0, -1, 65, 1.5, "2", True])
def test_a_wrong_count_is_refused(program, threads):
    with pytest.raises(ofi.Error, match=r"threads (takes a whole number|must be from 1 to 64)"):
        ofi.compile(program, threads=threads)
