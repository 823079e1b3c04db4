"""Which processors a toolchain knows."""

from __future__ import annotations

import os
import re
from dataclasses import replace

from oneflow_iree.backend.iree.flags import target_flags
from oneflow_iree.support import process
from oneflow_iree.support.errors import Error
from oneflow_iree.toolchain.discovery import Toolchain
from oneflow_iree.toolchain.target import Target

_MODULE = """func.func @f(%x: tensor<4xi32>) -> tensor<4xi32> {
  %y = arith.addi %x, %x : tensor<4xi32>
  return %y : tensor<4xi32>
}"""
# IREE lists no GPUs, so these are tried. It also knows some products by their names.
_GPUS = {
    "cuda": [f"sm_{n}" for n in (60, 61, 62, 70, 72, 75, 80, 86, 87, 89, 90, 100, 120, 121)],
    "vulkan": [
        *("rdna1", "rdna2", "rdna3", "rdna4", "pascal", "volta", "turing", "ampere", "ada"),
        *("valhall1", "valhall2", "valhall3", "valhall4", "adreno"),
    ],
}


def require_known_processor(toolchain: Toolchain, target: Target) -> None:
    if not target.has_named_processor or _knows(toolchain, target, target.cpu):
        return
    known = _known_processors(toolchain, target)
    if known and target.cpu not in known:  # Otherwise the compiler has some other fault.
        raise Error(
            f"IREE {toolchain.version} does not know the processor '{target.cpu}' for "
            f"{target.architecture}; choose among {', '.join(known)}"
        )


def _known_processors(toolchain: Toolchain, target: Target) -> list[str]:
    if target.is_gpu:
        return [x for x in _GPUS[target.triple] if _knows(toolchain, target, x)]
    usage = _trial(toolchain, target, "help").stderr
    if accepted := re.search("accepted CPUs: (.*)", usage):
        return re.findall(r"[\w.-]*\w", accepted[1])
    return list(dict.fromkeys(re.findall(r"^ +(\S+) +- Select the ", usage, re.MULTILINE)))


def _knows(toolchain: Toolchain, target: Target, processor: str) -> bool:
    """LLVM may only warn of an unknown one, and then compile for none."""
    trial = _trial(toolchain, target, processor)
    return not trial.failure and "not a recognized processor" not in trial.stderr


def _trial(toolchain: Toolchain, target: Target, processor: str) -> process.Finished:
    flags = target_flags(toolchain, replace(target, cpu=processor))
    return toolchain.run("iree-compile", "-", *flags, "-o", os.devnull, stdin=_MODULE)
