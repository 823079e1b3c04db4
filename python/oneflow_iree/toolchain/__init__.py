"""A toolchain is a folder of IREE programs. This layer pins, installs and finds one."""

from oneflow_iree.toolchain.discovery import Toolchain
from oneflow_iree.toolchain.releases import find_toolchain

__all__ = ["Toolchain", "find_toolchain"]
