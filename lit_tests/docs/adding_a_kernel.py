# The guide's example registers a kernel, so it has a process of its own.
# REQUIRES: oneflow, host-cpu
# RUN: %pytest %s
import runpy
from pathlib import Path

import pytest
from blocks import blocks

from oneflow_iree.toolchain.target import host_target


@pytest.mark.skipif(not host_target().vector_unit, reason="this CPU gets no kernels")
def test_the_guide():
    Path("square.py").write_text("\n".join(blocks("adding-a-kernel", "python")))
    assert "plain" in runpy.run_path("square.py")
