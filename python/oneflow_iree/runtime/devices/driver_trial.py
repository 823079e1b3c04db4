"""Finds out whether Vulkan's drivers can share a process with OneFlow.

OneFlow exports its own LLVM. A driver that brings another, as conda-forge's lavapipe does, may bind
to the wrong one, and then aborts the process as it loads.
"""

from __future__ import annotations

import importlib.util
import sys

from oneflow_iree.support import process

_TRIAL = """
import sys
sys.path[:] = sys.argv[2:]
import oneflow, iree.runtime
iree.runtime.get_device(sys.argv[1])
print("opened", flush=True)
"""


def opens_beside_oneflow(driver: str) -> bool:
    if "oneflow" not in sys.modules and not importlib.util.find_spec("oneflow"):
        return True
    return "opened" in process.run([sys.executable, "-c", _TRIAL, driver, *sys.path]).stdout
