"""Checks programs in a worker process, which is restarted whenever OneFlow or IREE crashes it."""

from __future__ import annotations

import math
import os
from collections.abc import Callable, Generator, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal, ParamSpec, TypeVar

from oneflow_iree.checks.batch import FailedModule, Module, build_modules
from oneflow_iree.checks.compare import compare
from oneflow_iree.checks.fuzz.gradients import BackwardPass, LeftOutError
from oneflow_iree.checks.fuzz.script import Script, Traced
from oneflow_iree.checks.reduce.failure import Failure, failure_of, wrong_value
from oneflow_iree.compiler import driver
from oneflow_iree.compiler.config import Config
from oneflow_iree.frontend import import_oneflow
from oneflow_iree.ir import Graph
from oneflow_iree.lowering import lower
from oneflow_iree.runtime.devices import Device, find_device
from oneflow_iree.support.errors import CompilerError, Error, ExecutionError
from oneflow_iree.support.worker import (
    START,
    Step,
    Worker,
    WorkerDiedError,
    announce,
    send,
    survive,
)
from oneflow_iree.toolchain import Toolchain
from oneflow_iree.transforms import canonical

P = ParamSpec("P")
T = TypeVar("T")

_LEAST_SECONDS_TO_START = 300
# Each stage's time limit, as a multiple of the toolchain's. The worker kills an IREE program that
# hangs, so it must outlast it. A compile may run several such programs, and the reducer any number.
_PATIENCE = {"compile": 10, "judge": 10, "reduce": math.inf}
_USUAL_PATIENCE = 2
_WHO = {"capture": "capture", "load": "the runtime", "run": "the runtime"}


@dataclass(frozen=True)
class Outcome:
    script: Script
    status: Literal["matched", "failed", "refused", "discarded"]
    cause: str = ""
    """Why it was refused or discarded."""
    failure: Failure | None = None
    ops: frozenset[str] = frozenset()


@dataclass(frozen=True)
class JointFailure:
    """A module of several programs failed to compile or load, though its parts do not."""

    scripts: tuple[Script, ...]
    failure: Failure


class FuzzWorker(Worker):
    """`cache` is a scratch folder, since modules that are used once would only fill the user's."""

    def __init__(
        self, toolchain: Toolchain, seconds: float, cache: Path, device: Device | None = None
    ) -> None:
        toolchain = replace(toolchain, time_limit=seconds, cache=cache, is_threaded=False)
        self.config = Config(toolchain, device=find_device(device))
        # Threads only spin on tensors this small.
        super().__init__(self._time_limit, environment=os.environ | {"OMP_NUM_THREADS": "1"})

    def stream(
        self, function: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs
    ) -> Generator[Any, None, T]:
        try:
            return (yield from super().stream(function, *args, **kwargs))
        except WorkerDiedError as death:
            if death.step.stage == START:  # No program is at fault.
                raise Error(f"the fuzzer's worker {death.with_last_words}") from None
            raise

    def _time_limit(self, step: Step) -> float:
        seconds = self.config.toolchain.time_limit * _PATIENCE.get(step.stage, _USUAL_PATIENCE)
        least = _LEAST_SECONDS_TO_START if step.stage == START else 0
        return max(seconds, least) + self.config.device.seconds_in_queue


def check_scripts(
    worker: FuzzWorker, scripts: Sequence[Script]
) -> Iterator[Outcome | JointFailure]:
    """An outcome for each. They share a module, so they must agree on `optimize`."""
    by_name = {script.name: script for script in scripts}
    at_fault: set[Script] = set()

    def start(names: Sequence[str]) -> Iterator[tuple[str | None, Outcome | JointFailure]]:
        config = replace(worker.config, optimize=scripts[0].optimize)
        for answer in worker.stream(_check, [by_name[name] for name in names], config):
            yield answer.script.name if isinstance(answer, Outcome) else None, answer

    for event in survive(by_name, start):
        if not isinstance(event, WorkerDiedError):
            answer = event
        elif len(suspects := tuple(by_name[name] for name in event.suspects)) == 1:
            answer = outcome_of_death(event, suspects[0])
        else:
            answer = JointFailure(suspects, _only_together(failure_of_death(event)))
        if isinstance(answer, Outcome):
            if answer.status in ("failed", "refused"):
                at_fault.add(answer.script)
            yield answer
        elif at_fault.isdisjoint(answer.scripts):  # Otherwise one of its parts explains it.
            at_fault.update(answer.scripts)
            yield answer


def outcome_of_death(death: WorkerDiedError, script: Script) -> Outcome:
    if death.step.stage == "eager":
        cause = f"eager {death.with_last_words} (in {death.step.detail})"
        return Outcome(script, "discarded", cause)
    return Outcome(script, "failed", failure=failure_of_death(death))


def failure_of_death(death: WorkerDiedError) -> Failure:
    who = _WHO.get(death.step.stage, "oneflow-iree")
    return failure_of(death.kind, f"{who} {death.with_last_words}")


def failure_of_error(error: Exception, graph: Graph | None = None) -> Failure:
    if isinstance(error, CompilerError | ExecutionError):
        return failure_of(error.kind, error.diagnostics[0].message, graph)
    return failure_of("crash", f"oneflow-iree raised {type(error).__name__}: {error}", graph)


def _only_together(failure: Failure) -> Failure:
    note = "only in a module with other programs"
    return Failure(failure.kind, f"{failure.detail} ({note})", f"{failure.signature} ({note})")


# The rest runs in the worker, and sends what `check_scripts` yields.


def _check(scripts: Sequence[Script], config: Config) -> None:
    import_oneflow()
    programs, tuned = {}, {}
    for traced in filter(None, ((_backward if x.is_backward else _trace)(x) for x in scripts)):
        programs[name := traced.script.name] = traced
        announce("lower", name)
        try:
            tuned[name] = driver.tune(driver.optimize(traced.graph, config), config).copy(name)
        except Exception as error:
            _end(traced, failure_of_error(error, traced.graph), config)
    for module in build_modules(tuned, config):
        if isinstance(module, Module):
            for name in module.graphs:
                try:
                    failure = _run(programs[name], module)
                    if failure and len(module.graphs) > 1:
                        (alone,) = build_modules({name: tuned[name]}, config)
                        failure = _run(programs[name], alone) or _only_together(failure)
                    _end(programs[name], failure, config)
                except LeftOutError as cause:
                    send(Outcome(programs[name].script, "discarded", str(cause)))
        elif len(module.keys) == 1:
            _end(traced := programs[module.keys[0]], _run(traced, module), config)
        else:
            together = tuple(programs[name].script for name in module.keys)
            send(JointFailure(together, _only_together(_failure_to_build(module))))


def _trace(script: Script) -> Traced | None:
    announce("eager", script.name, "the whole program")
    eager, arguments = script.load()
    signature = arguments.signature
    try:
        expected, _ = eager.run(signature.structure, arguments.arrays)
    except Error as error:
        send(Outcome(script, "discarded", error.diagnostics[0].message))
        return None
    pairs = zip(expected, script.expected or expected, strict=True)
    if not all(compare(*pair, script.tolerance).ok for pair in pairs):
        cause = "eager gives other results when each step runs on copies of its operands"
        send(Outcome(script, "discarded", cause))
        return None
    announce("capture", script.name)
    try:
        return script.traced(expected)
    except Error as error:
        send(Outcome(script, "refused", error.diagnostics[0].message))
        return None


def _backward(script: Script) -> Traced | None:
    announce("capture", script.name)
    try:
        names = script.names()
        backward = BackwardPass.of(names, names["inputs"], None)
        announce("eager", script.name, "the backward pass")
        call = backward.call_for(names["inputs"])
    except LeftOutError as cause:
        send(Outcome(script, "discarded", str(cause)))
    except Error as error:
        send(Outcome(script, "refused", error.diagnostics[0].message))
    except Exception as error:
        send(Outcome(script, "failed", failure=failure_of_error(error)))
    else:
        return Traced(script, call.graph, call.inputs, call.expected, {}, call.judge)
    return None


def _run(traced: Traced, module: Module | FailedModule) -> Failure | None:
    if isinstance(module, FailedModule):
        return _failure_to_build(module, traced.graph)
    announce("run", traced.script.name)
    try:
        if not traced.graph.state_names:  # A call may spoil the module for the next one.
            module.call(traced.script.name, traced.inputs, {})
        actual = module.call(traced.script.name, traced.inputs, {})
    except ExecutionError as error:
        return failure_of_error(error, traced.graph)
    if traced.judge:
        announce("judge", traced.script.name)
        return traced.judge(actual)
    actual += module.state_of(traced.script.name).values()
    expected = [*traced.expected, *traced.state.values()]
    return wrong_value(traced.graph, actual, expected, traced.script.tolerance)


def _failure_to_build(module: FailedModule, graph: Graph | None = None) -> Failure:
    if module.stage != "lower" and not isinstance(module.error, CompilerError | ExecutionError):
        raise module.error  # A missing device or a full disk is not a compiler bug.
    return failure_of_error(module.error, graph)


def _end(traced: Traced, failure: Failure | None, config: Config) -> None:
    if failure:
        announce("lower", traced.script.name)
        try:
            lower([canonical(traced.graph)])
        except Error as error:
            send(Outcome(traced.script, "refused", error.diagnostics[0].message))
            return
        except Exception as error:
            failure = failure_of_error(error, traced.graph)
    ops = frozenset(op.name for op in traced.graph.ops()) - {"variable"}
    send(Outcome(traced.script, "failed" if failure else "matched", "", failure, ops))
