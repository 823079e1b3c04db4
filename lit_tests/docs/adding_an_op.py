# The guide's two files are all that its op takes.
# REQUIRES: oneflow, host-cpu, slow
# RUN: %pytest %s

import os
import shutil
import subprocess
import sys
from pathlib import Path

from blocks import ROOT, blocks

from oneflow_iree.ops import OPS


def test_the_example():
    assert "softmax_cross_entropy_grad" not in OPS, "the guide needs another missing op"
    source, test = blocks("adding-an-op", "python")
    package = shutil.copytree(ROOT / "python/oneflow_iree", Path("copy/oneflow_iree").absolute())
    (package / "ops/example.py").write_text(source)
    Path("cases.py").write_text(test)
    command = [sys.executable, "-m", "oneflow_iree.testing", "cases.py"]
    environment = os.environ | {"PYTHONPATH": str(package.parent)}
    done = subprocess.run(command, env=environment, stdout=subprocess.PIPE, text=True, check=False)
    assert done.stdout == "2 passed, 0 failed\n"
