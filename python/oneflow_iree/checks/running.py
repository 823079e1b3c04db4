"""Runs a compiled graph in a process of its own, with its state as a part of each call."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import nullcontext

from oneflow_iree.compiler import driver
from oneflow_iree.compiler.config import Config
from oneflow_iree.ir import Graph
from oneflow_iree.ir.types import Array
from oneflow_iree.lowering import Lowered
from oneflow_iree.runtime.state import State
from oneflow_iree.support import progress

Call = Callable[[Sequence[Array]], list[Array]]
"""From the inputs to `Graph.results`. Each call finds the state that the graph's weights give."""


def to_linalg(graph: Graph, config: Config) -> Lowered:
    """The stages of `driver.run` that are ours, and not the toolchain's."""
    return driver.lower([driver.tune(driver.optimize(graph, config), config)], config)


def compiled_alone(graph: Graph, lowered: Lowered, config: Config) -> Call:
    """The graph's inputs have fixed sizes."""
    with progress.reported_to(nullcontext):  # A search is one step, however many compiles.
        module, state = driver.compile(lowered, config), State()
    executable = driver.load(module, lowered, config, isolated=True, state=state)

    def call(inputs: Sequence[Array]) -> list[Array]:
        state.reset()
        outputs = executable.call(graph.name, inputs, graph.output_types)
        return [*outputs, *map(state.read().__getitem__, graph.state_names)]

    return call
