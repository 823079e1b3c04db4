"""Compiles many programs as one module, since starting the compiler costs more than a small one.

The differential tests, the fuzzer and the bump all use it, inside a worker.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from oneflow_iree.checks.compare import Tolerance, compare
from oneflow_iree.compiler import driver
from oneflow_iree.compiler.config import Config
from oneflow_iree.ir import Graph
from oneflow_iree.ir.types import Array
from oneflow_iree.runtime.executable import Executable
from oneflow_iree.runtime.state import State, on_host
from oneflow_iree.support.errors import CompilerError
from oneflow_iree.support.worker import announce


@dataclass(frozen=True)
class Module:
    graphs: Mapping[str, Graph]
    binary: bytes
    executable: Executable | None
    """None if it was only compiled."""
    dispatches: Mapping[str, int]
    """By the name of each graph, if they were counted."""
    state: State

    def call(self, key: str, inputs: Sequence[Array], sizes: Mapping[str, int]) -> list[Array]:
        graph = self.graphs[key]
        assert self.executable is not None
        return self.executable.call(graph.name, inputs, [x.at(sizes) for x in graph.output_types])

    def state_of(self, key: str) -> dict[str, Array]:
        """As the graph's last call left it."""
        graph, values = self.graphs[key], self.state.values
        prefix = state_prefix(graph, len(self.graphs))
        return {name: on_host(values[prefix + name]).copy() for name in graph.state_names}

    def problem_in_state(
        self, key: str, expected: Mapping[str, Array], tolerance: Tolerance
    ) -> str:
        actual = self.state_of(key) if expected else {}
        problems = ((k, compare(actual[k], x, tolerance).problem) for k, x in expected.items())
        return "\n".join(f"state '{name}' {problem}" for name, problem in problems if problem)


def state_prefix(graph: Graph, count: int) -> str:
    """What the lowering puts in front of the names of its state, in a module of `count` graphs."""
    return f"{graph.name}/" if count > 1 else ""


@dataclass(frozen=True)
class FailedModule:
    keys: tuple[str, ...]
    stage: str
    """One of "lower", "compile" and "load"."""
    error: Exception

    @property
    def joint_note(self) -> str:
        return f"It fails only with all of: {', '.join(self.keys)}"


def build_modules(
    graphs: Mapping[str, Graph],
    config: Config,
    *,
    count_dispatches: bool = False,
    load: Callable[..., Executable | None] | None = driver.load,
) -> Iterator[Module | FailedModule]:
    """The graphs have been through the passes, and each has its own name.

    A module that fails is split until the graphs at fault stand alone. If no part fails, it is
    yielded after them. A graph that stands alone is compiled exactly as a user's is.
    """
    if not graphs:
        return
    subject = next(iter(graphs)) if len(graphs) == 1 else None
    if subject is not None:
        graphs = {subject: graphs[subject].copy("main")}
    try:
        announce(stage := "lower", subject)
        lowered = driver.lower(list(graphs.values()), config)
        announce(stage := "compile", subject)
        if count_dispatches:
            binary, dispatches = driver.compile_counting(lowered, config)
        else:
            binary, dispatches = driver.compile(lowered, config), {}
        announce(stage := "load", subject)
        state = State()
        executable = load(binary, lowered, config, state=state) if load else None
    except Exception as error:
        failed = FailedModule(tuple(graphs), stage, error)
    else:
        yield Module(graphs, binary, executable, dispatches, state)
        return
    is_explained = False
    for keys in _parts(graphs, failed.error):
        part = {key: graphs[key] for key in keys}
        for module in build_modules(part, config, count_dispatches=count_dispatches, load=load):
            is_explained |= isinstance(module, FailedModule)
            yield module
    if subject is not None or not (is_explained or _needs_no_fusion(failed, graphs, config)):
        yield failed


def _needs_no_fusion(module: FailedModule, graphs: Mapping[str, Graph], config: Config) -> bool:
    """Whether one of its graphs compiled alone only at the driver's second try."""
    once = replace(config, disable=[*config.disable, "dynamic-fusion"])
    dynamic = ({key: graph} for key, graph in graphs.items() if graph.formulas())
    alone = (x for one in dynamic for x in build_modules(one, once, load=None))
    is_rejected = isinstance(module.error, CompilerError) and module.error.kind == "compile"
    return is_rejected and any(isinstance(x, FailedModule) for x in alone)


def _parts(graphs: Mapping[str, Graph], error: Exception) -> list[list[str]]:
    keys = list(graphs)
    if len(keys) == 1:
        return []
    if isinstance(error, CompilerError) and error.kind == "time-out":
        return [[key] for key in keys]  # Each part that holds the hang costs a whole time limit.
    text = f"{error} {error.function if isinstance(error, CompilerError) else ''}"
    named = (
        i for i, x in enumerate(keys) if re.search(rf"{re.escape(graphs[x].name)}(?!\d)", text)
    )
    if (at := next(named, None)) is None:
        return [keys[: len(keys) // 2], keys[len(keys) // 2 :]]
    # IREE stops at the first that fails, so those before it are not compiled again for the next.
    return [[keys[at]], keys[:at], keys[at + 1 :]]
