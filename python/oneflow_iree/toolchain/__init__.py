"""A toolchain is a folder of IREE programs. This layer finds one, and compiles with it."""

from oneflow_iree.toolchain.capabilities import Capabilities
from oneflow_iree.toolchain.compilation import compile_module, compiler_flags
from oneflow_iree.toolchain.discovery import Toolchain
from oneflow_iree.toolchain.selection import find_toolchain

__all__ = ["Capabilities", "Toolchain", "compile_module", "compiler_flags", "find_toolchain"]
