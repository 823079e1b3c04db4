"""What IREE is to compile with, and for."""

from __future__ import annotations

from dataclasses import dataclass

from oneflow_iree.toolchain import Toolchain
from oneflow_iree.toolchain.target import Target


@dataclass(frozen=True)
class Options:
    toolchain: Toolchain
    target: Target
    optimize: bool = True
