"""Calls compiled modules, and stores them in bundles. Nothing here needs OneFlow."""

from oneflow_iree.runtime.executable import Executable, load_executable

__all__ = ["Executable", "load_executable"]
