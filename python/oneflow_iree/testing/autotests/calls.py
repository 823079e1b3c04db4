"""What the worker that runs the tests gives to the one that compiles, and how a call can end."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

from oneflow_iree.ir import Graph
from oneflow_iree.ir.types import Array

Status = Literal[
    "matched", "differs", "refused", "wrong", "crashed", "left out", "test skipped", "test ended"
]
"""A call "differs" where eager is known to be off. The last two are about a whole test: OneFlow
skips it, or it fails by itself."""

COUNTED: tuple[Status, ...] = ("matched", "differs", "refused", "wrong", "crashed")


@dataclass(frozen=True)
class Verdict:
    call: str
    status: Status
    reason: str = ""


@dataclass(frozen=True)
class Call:
    """A traced call, with what eager makes of it."""

    name: str
    graph: Graph
    inputs: list[Array]
    expected: list[Array]
    state: dict[str, Array]
