"""A generated program. It is Python source, so what is printed is exactly what was checked."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from oneflow_iree.checks.compare import OP_TOLERANCE, Tolerance
from oneflow_iree.compiler.arguments import Arguments
from oneflow_iree.frontend import EagerProgram
from oneflow_iree.ir.types import Array

IMPORTS = """import numpy as np
import oneflow as flow
import oneflow.nn.functional as F
from numpy.random import default_rng as rng
from oneflow import nn
"""
_SPIKED = """
def spiked(array, values):
    array.put([*values], [*values.values()])
    return array

"""


def execute(source: str, name: str = "<fuzz>") -> dict[str, Any]:
    """Run source that the generator wrote, and give its globals."""
    namespace: dict[str, Any] = {}
    exec(compile(source, name, "exec"), namespace)
    return namespace


@dataclass(frozen=True)
class Script:
    """`source` defines the function `program`, and the list of arrays `inputs`."""

    seed: int
    number: int
    source: str
    optimize: bool = True
    expected: tuple[Array, ...] | None = field(default=None, compare=False)
    """Its results with each step run on its own, in eager."""
    rejected_steps: Mapping[str, int] = field(default_factory=dict, compare=False)
    """How many steps the generator tried and left out, by cause."""
    tolerance: Tolerance = OP_TOLERANCE

    @property
    def name(self) -> str:
        return f"fuzz_{self.seed}_{self.number}"

    def load(self) -> tuple[EagerProgram, Arguments]:
        namespace = execute(self.source, f"{self.name}.py")
        return EagerProgram.of(namespace["program"]), Arguments.of(tuple(namespace["inputs"]), None)


@dataclass(frozen=True)
class DynamicScript(Script):
    """`source` defines `program`, `inputs(**sizes)`, `dynamic`, `example` and `calls`."""

    has_branch: bool = False

    @property
    def name(self) -> str:
        return f"fuzz_dynamic_{self.seed}_{self.number}"


def source_text(
    comment: str, inputs: Mapping[str, str], weights: Mapping[str, str], body: Sequence[str]
) -> str:
    """`inputs` and `weights` give a NumPy expression for each name."""
    lines = [
        f"# {comment}",
        IMPORTS,
        *[_SPIKED] * any(x.startswith("spiked") for x in (*inputs.values(), *weights.values())),
        *(f"{name} = flow.tensor({code})" for name, code in weights.items()),
        "inputs = [",
        *(f"    {code}," for code in inputs.values()),
        "]\n\n",
        f"def program({', '.join(inputs)}):",
        *(f"    {line}" for line in body),
    ]
    return "\n".join(lines) + "\n"
