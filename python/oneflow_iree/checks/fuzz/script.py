"""A generated program. It is Python source, so what is printed is exactly what was checked."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

from oneflow_iree.checks.compare import MODEL_TOLERANCE, OP_TOLERANCE, Tolerance
from oneflow_iree.checks.reduce.failure import Failure
from oneflow_iree.compiler.arguments import Arguments
from oneflow_iree.frontend import EagerProgram, trace
from oneflow_iree.frontend.state.tensors import state_restored
from oneflow_iree.ir import Graph
from oneflow_iree.ir.types import Array

S = TypeVar("S", bound="Script")

_OF_GRADIENTS = "_gradient"
IMPORTS = """import numpy as np
import oneflow as flow
import oneflow.nn.functional as F
from numpy.random import default_rng as rng
from oneflow import nn
"""
OUR_IMPORT = "import oneflow_iree as ofi\n"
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
    is_backward: bool = False
    """Whether it is the program's gradients that are checked."""

    @property
    def name(self) -> str:
        return f"fuzz_{self.seed}_{self.number}" + _OF_GRADIENTS * self.is_backward

    def backward(self: S) -> S:
        return replace(self, is_backward=True, expected=None, tolerance=MODEL_TOLERANCE)

    def names(self) -> dict[str, Any]:
        return execute(self.source, f"{self.name}.py")

    def load(self) -> tuple[EagerProgram, Arguments]:
        namespace = self.names()
        return EagerProgram.of(namespace["program"]), Arguments.of(tuple(namespace["inputs"]), None)

    def traced(self, outputs: Sequence[Array]) -> Traced:
        """`outputs` are the results of an eager run."""
        eager, arguments = self.load()
        structure, arrays = arguments.signature.structure, arguments.arrays
        found = trace(eager, structure, arguments.signature.types)
        if not (found.written_inputs or found.state):
            return Traced(self, found.program, arrays, list(outputs), {})
        with state_restored(eager) as read_state:
            expected, now = found.run_eagerly(eager, structure, arrays), read_state()
        state = {name: now[name] for name in found.program.state_names}
        return Traced(self, found.program, arrays, expected, state)


@dataclass(frozen=True)
class Traced:
    script: Script
    graph: Graph
    inputs: list[Array]
    expected: list[Array]
    """The graph's outputs, in eager."""
    state: dict[str, Array]
    """As the call leaves it."""
    judge: Callable[[list[Array]], Failure | None] | None = None
    """For its outputs, in place of a plain comparison."""


@dataclass(frozen=True)
class DynamicScript(Script):
    """`source` defines `program`, `inputs(**sizes)`, `dynamic`, `example` and `calls`."""

    has_branch: bool = False

    @property
    def name(self) -> str:
        return f"fuzz_dynamic_{self.seed}_{self.number}" + _OF_GRADIENTS * self.is_backward


def source_text(
    comment: str, inputs: Mapping[str, str], weights: Mapping[str, str], body: Sequence[str]
) -> str:
    """`inputs` and `weights` give a NumPy expression for each name."""
    lines = [
        f"# {comment}",
        IMPORTS + f"\n{OUR_IMPORT}" * any("ofi." in line for line in body),
        *[_SPIKED] * any(x.startswith("spiked") for x in (*inputs.values(), *weights.values())),
        *(f"{name} = flow.tensor({code})" for name, code in weights.items()),
        "inputs = [",
        *(f"    {code}," for code in inputs.values()),
        "]\n\n",
        f"def program({', '.join(inputs)}):",
        *(f"    {line}" for step in body for line in step.splitlines()),
    ]
    return "\n".join(lines) + "\n"
