"""Mends the shapes of SPIR-V workgroups, in IREE's IR half way through a compile.

IREE gives each of an op's innermost loops one axis of threads. When it later deals out the work,
it passes over the loops that got a single thread, so the others move to the wrong axes. All the
threads of an axis without a loop then do the same work, and race if it is a sum. Moving the axes
of one thread to the end gives every other axis its loop again.
"""

from __future__ import annotations

import re

STOP_FLAGS = ("--compile-to=executable-configurations", "--mlir-print-debuginfo")
RESUME_FLAG = "--compile-from=executable-configurations"

# Both Python and `sed -E` read these.
_SHAPE = r"BaseDistribute>? workgroup_size = \["
_MOVES = (
    (rf"({_SHAPE}[0-9]+), 1, ([0-9]+)\]", r"\1, \2, 1]"),
    (rf"({_SHAPE})1, ([0-9]+), ([0-9]+)\]", r"\1\2, \3, 1]"),
)
SED_SCRIPT = ";".join(f"s/{old}/{new}/g" for old, new in _MOVES)


def mend(configured: str) -> str:
    for old, new in _MOVES:
        configured = re.sub(old, new, configured)
    return configured
