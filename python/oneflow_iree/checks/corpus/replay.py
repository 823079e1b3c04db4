"""Compiles recorded cases together, runs them, and compares their results with the recorded ones.

IREE's compiler and runtime run in processes of their own, so neither can end this one.
"""

from __future__ import annotations

import functools
import re
import time
from collections.abc import Mapping, Sequence

import msgspec

from oneflow_iree.backend.iree import cache
from oneflow_iree.checks.batch import FailedModule, Module, build_modules, state_prefix
from oneflow_iree.checks.compare import problem_of
from oneflow_iree.checks.corpus.store import Recording, StoredArray, arrays, stored
from oneflow_iree.checks.reduce.portable import LinalgCall, LinalgCase
from oneflow_iree.compiler import driver
from oneflow_iree.compiler.config import Config
from oneflow_iree.ir import Graph
from oneflow_iree.ir.graph import MAIN
from oneflow_iree.ir.sizes import describe_sizes
from oneflow_iree.support.errors import CompilerError, Error, ExecutionError
from oneflow_iree.support.worker import announce

TOGETHER = ""
"""The name of the result of a module that fails, though each of its cases compiles alone."""
NOT_TRIED = "not tried, since others in its module hung"


class Replayed(msgspec.Struct):
    kind: str | None = None
    """How it failed, or None if it did not."""
    stage: str = ""
    detail: str = ""
    call: int = 0
    """The first call that failed."""
    dispatches: int | None = None
    outputs: list[StoredArray] | None = None
    """Of the first call."""
    module: bytes | None = None
    """If it had one to itself."""
    compile_seconds: float | None = None


def replay(
    cases: Mapping[str, Recording], config: Config, *, runs: bool = True, most_hangs: int = 2
) -> dict[str, Replayed]:
    """Each hang costs a whole time limit, so after `most_hangs` the other cases are not tried."""
    results: dict[str, Replayed] = {}
    graphs: dict[str, Graph] = {}
    for index, (name, case) in enumerate(cases.items()):
        announce("optimize", name)
        try:
            graph = _tuned(case, config, f"case{index}")
            if case.raises is not None:  # Fail here, and not in the shared module.
                driver.lower([graph], config)
            graphs[name] = graph
        except Error as error:
            results[name] = _failure(case, "compile", error)
    load = functools.partial(driver.load, isolated=True) if runs else None
    with cache.bypassed("modules"):
        start = time.perf_counter()
        for module in build_modules(graphs, config, count_dispatches=True, load=load):
            if isinstance(module, Module):
                seconds = time.perf_counter() - start
                for name in module.graphs:
                    if _hangs(results) < most_hangs:
                        results[name] = _check(name, cases[name], module)
                if len(graphs) == 1:
                    results[name].module, results[name].compile_seconds = module.binary, seconds
            elif len(module.keys) == 1:
                results[module.keys[0]] = _unbuilt(cases[module.keys[0]], module)
            else:
                results[TOGETHER] = found = _unbuilt(None, module)
                found.detail += f"\n{module.joint_note}"
            if _hangs(results) >= most_hangs:
                break
    return {name: Replayed("time-out", "", NOT_TRIED) for name in cases} | results


def as_linalg(cases: Sequence[Recording], config: Config, *, locations: bool = True) -> LinalgCase:
    """What `replay` gives IREE. A case that should be refused has no call."""
    names = [f"case{index}" for index in range(len(cases))] if len(cases) > 1 else [MAIN]
    graphs = [_tuned(case, config, name) for case, name in zip(cases, names, strict=True)]
    lowered = driver.lower(graphs, config)
    calls = []
    for case, graph in zip(cases, graphs, strict=True):
        prefix, state = state_prefix(graph, len(graphs)), lowered.state
        convention = lowered.conventions[graph.name]
        for call in case.calls if case.raises is None else ():
            given = arrays(call.inputs), state
            state = {prefix + name: x for name, x in call.state_after.items()}
            expected = arrays(call.expected), state
            calls.append(
                LinalgCall.of(graph.name, convention, call.sizes, given, expected, case.tolerance)
            )
            if graph.state_names and not state:
                break  # What the next call should be given is not known.
    return LinalgCase(lowered.text(locations), lowered.parameters, calls)


def _tuned(case: Recording, config: Config, name: str) -> Graph:
    return driver.tune(driver.optimize(case.graph(), config), config).copy(name)


def _hangs(results: Mapping[str, Replayed]) -> int:
    return sum(result.kind == "time-out" for result in results.values())


def _check(name: str, case: Recording, module: Module) -> Replayed:
    result = Replayed(dispatches=module.dispatches.get(module.graphs[name].name))
    for index, call in enumerate(case.calls if module.executable else ()):
        announce("run", name)
        try:
            actual = module.call(name, arrays(call.inputs), call.sizes)
        except ExecutionError as error:
            found = _failure(case, "run", error)
            return msgspec.structs.replace(found, call=index, dispatches=result.dispatches)
        result.outputs = result.outputs if index else stored(actual)
        problem = problem_of(actual, arrays(call.expected), case.tolerance, case.raises)
        if problem := problem or module.problem_in_state(name, call.state_after, case.tolerance):
            result.kind, result.stage, result.call = "wrong value", "compare", index
            result.detail = problem + f" at {describe_sizes(call.sizes)}" * bool(call.sizes)
            if case.raises is None:  # Otherwise a later call may yet be refused.
                break
    return result


def _unbuilt(case: Recording | None, module: FailedModule) -> Replayed:
    error = module.error
    if module.stage != "lower" and not isinstance(error, CompilerError | ExecutionError):
        raise error  # A missing device or a full disk says nothing of the toolchain.
    if not isinstance(error, Error):
        return Replayed("crash", "compile", f"oneflow-iree raised {type(error).__name__}: {error}")
    return _failure(case, "run" if isinstance(error, ExecutionError) else "compile", error)


def _failure(case: Recording | None, stage: str, error: Error) -> Replayed:
    if case and case.raises is not None and re.search(case.raises, str(error)):
        return Replayed()
    kind = error.kind if isinstance(error, CompilerError | ExecutionError) else stage
    # That reproducer is in a scratch folder.
    return Replayed(kind, stage, re.sub(r"\nreproducer: .*", "", str(error)))
