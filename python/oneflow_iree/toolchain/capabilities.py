"""What differs between IREE versions, in one record.

It is found by asking the programs, since a build from source reports no version.
"""

from __future__ import annotations

import re
from dataclasses import dataclass
from pathlib import Path

from oneflow_iree.toolchain import process

_FLOW_PARAMETER = 'util.global private @w = #flow.parameter.named<"s"::"w"> : tensor<1xf32>'


@dataclass(frozen=True)
class Capabilities:
    flags: frozenset[str]
    """The options that `iree-compile` knows, without their values."""

    parameter_dialect: str
    """The dialect of the attribute that names a weight: "flow", or "stream" in old releases."""


def probe(iree_compile: Path) -> Capabilities:
    usage = process.run([iree_compile, "--help"]).stdout
    parsed = process.run([iree_compile, "--compile-to=input", "-"], _FLOW_PARAMETER)
    return Capabilities(
        flags=frozenset(re.findall(r"^\s*(--[\w-]+)", usage, re.MULTILINE)),
        parameter_dialect="stream" if parsed.failure and "parameter" in parsed.stderr else "flow",
    )
