"""The one pipeline, from a graph to its results. `run` shows all of it.

`compile`, the lit cases, the fuzzer, the reducer and the bump all go through these stages.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from pathlib import Path

from oneflow_iree.backend.iree import workarounds
from oneflow_iree.backend.iree.compilation import compile_module, count_dispatches
from oneflow_iree.compiler.config import Config
from oneflow_iree.ir import Graph
from oneflow_iree.ir.types import Array
from oneflow_iree.lowering import Lowered
from oneflow_iree.runtime.executable import Executable
from oneflow_iree.runtime.state import State
from oneflow_iree.support import progress
from oneflow_iree.support.errors import CompilerError
from oneflow_iree.support.files import scratch_folder
from oneflow_iree.transforms import canonical, run_passes

AfterPass = Callable[[str, Graph], None]


def run(graph: Graph, inputs: Sequence[Array], config: Config) -> list[Array]:
    """Compile a static graph and call it once, in a process of its own since it may crash."""
    portable = optimize(graph, config)
    lowered = lower([tune(portable, config)], config)
    module = compile(lowered, config)
    executable = load(module, lowered, config, isolated=True)
    return executable.call(graph.name, inputs, graph.output_types)


def verify(graphs: Sequence[Graph]) -> None:
    """Refuse graphs from a file whose types are wrong, all in one error. The passes trust them."""
    Graph({name: entry for graph in graphs for name, entry in graph.entries.items()}).verify()


def optimize(graph: Graph, config: Config, after_pass: AfterPass | None = None) -> Graph:
    """A copy after the passes that suit any target. A bundle stores this one."""
    return run_passes(graph, config.portable_passes, config.target, after_pass, config.disable)


def tune(portable: Graph, config: Config) -> Graph:
    """A copy with the layouts and kernels that suit the target."""
    return run_passes(portable, config.target_passes, config.target, disable=config.disable)


def lower(graphs: Sequence[Graph], config: Config, *, fused: bool = True) -> Lowered:
    """One linalg module. Several graphs can share it, since starting IREE has a cost."""
    return workarounds.lower([canonical(graph) for graph in graphs], config.iree, fused=fused)


def compile(lowered: Lowered, config: Config, phases: Path | None = None) -> bytes:
    """The folder `phases` gets IREE's IR after each of its phases, at least up to "stream"."""

    def with_iree(module: Lowered) -> bytes:
        return compile_module(module.text(locations=True), config.iree, phases)

    try:
        return with_iree(lowered)
    except CompilerError as error:
        # A module of several graphs is not tried again, since the others must keep their fusions.
        may_help = len(lowered.graphs) == 1 and lowered.graphs[0].formulas()
        if error.kind != "compile" or not may_help or "dynamic-fusion" in config.disable:
            raise
    with progress.step("Lowering again, with IREE's fusion off"):
        unfused = lower(lowered.graphs, config, fused=False)
    return with_iree(unfused)


def compile_counting(lowered: Lowered, config: Config) -> tuple[bytes, dict[str, int]]:
    """The module, and for each function the dispatches of one call."""
    with scratch_folder() as phases:
        return compile(lowered, config, phases), count_dispatches(phases)


def load(
    module: bytes,
    lowered: Lowered,
    config: Config,
    *,
    isolated: bool = False,
    lazily: bool = False,
    state: State | None = None,
) -> Executable:
    """`state` is that of the model's other modules."""
    state = state or State()
    state.declare(lowered.state)
    return Executable(
        config.connection,
        module,
        lowered.parameters,
        config.threads,
        isolated=isolated,
        lazily=lazily,
        conventions=lowered.conventions,
        state=state,
    )
