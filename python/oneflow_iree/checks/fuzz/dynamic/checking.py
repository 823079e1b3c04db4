"""Compiles one program as a user would, and compares each call with eager's result or error."""

from __future__ import annotations

import math
import re
from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np

import oneflow_iree as ofi
from oneflow_iree.checks.compare import OP_TOLERANCE, compare
from oneflow_iree.checks.fuzz.checking import FuzzWorker, failure_of_death, failure_of_error
from oneflow_iree.checks.fuzz.dynamic.control_flow import STATE
from oneflow_iree.checks.fuzz.gradients import BackwardPass, LeftOutError
from oneflow_iree.checks.fuzz.script import DynamicScript
from oneflow_iree.checks.reduce import Failure
from oneflow_iree.compiler.config import Config
from oneflow_iree.frontend import to_array, to_tensor
from oneflow_iree.frontend.framework import import_oneflow, replaced
from oneflow_iree.ir.sizes import describe_sizes
from oneflow_iree.ir.types import FLOAT32, Array
from oneflow_iree.support.errors import (
    CompilerError,
    DeviceError,
    Error,
    ExecutionError,
    InputError,
)
from oneflow_iree.support.worker import WorkerDiedError, announce

Status = Literal["compiled", "refused", "failed", "discarded"]
Answer = Literal["matched", "refused", "both failed", "not compared", "failed"]
_Results = list[Array] | Exception
_MOST_BACKWARD = 2**16
"""The product of a call's sizes, if its gradients are checked."""
_EMPTY_REPEAT = re.compile(r"expanded size of the tensor .* existing size \(0\)")
_COLOURS = re.compile("\x1b\\[[0-9;]*m")


@dataclass
class DynamicOutcome:
    script: DynamicScript
    status: Status
    """The outcome of compiling it."""
    cause: str = ""
    """Why it was refused or discarded."""
    calls: Counter[tuple[Answer, str]] = field(default_factory=Counter)
    """Counted by their outcome, and by why they were refused or not compared."""
    failure: Failure | None = None
    """The first failure, if there was any."""

    def add_call(self, call: str, answer: tuple[Answer, str] | Failure) -> None:
        if isinstance(answer, Failure):
            self.failure = self.failure or replace(answer, detail=f"at {call}, {answer.detail}")
        self.calls[("failed", "") if isinstance(answer, Failure) else answer] += 1


def check_dynamic(worker: FuzzWorker, script: DynamicScript) -> DynamicOutcome:
    """If a call crashes eager, start again and make that call on the compiled model only."""
    fatal_calls: set[str] = set()
    check = _check_gradients if script.is_backward else _check
    while True:
        try:
            return worker.call(check, script, worker.config, fatal_calls)
        except WorkerDiedError as death:
            stage, call = death.step.stage, death.step.detail
            if stage != "eager":
                failure = failure_of_death(death)
                break
            if call in fatal_calls:
                return DynamicOutcome(script, "discarded", f"eager {death.with_last_words}")
            fatal_calls.add(call)
    if stage == "capture":
        return DynamicOutcome(script, "failed", failure=failure)
    outcome = DynamicOutcome(script, "compiled")
    outcome.add_call(call, failure)
    return outcome


# The rest runs in the worker.


@dataclass(frozen=True)
class _Call:
    text: str
    inputs: list[Any]
    expected: _Results | None
    """None if eager crashes or hangs on this call."""
    state: list[Array]
    """What eager's call found, if the script has state."""


def _check(script: DynamicScript, config: Config, fatal_calls: Collection[str]) -> DynamicOutcome:
    """`fatal_calls` are the calls on which eager is known to crash or hang."""
    import_oneflow()
    names = script.names()
    program, state = names["program"], [names[STATE]] if STATE in names else []

    def in_eager(sizes: Mapping[str, int]) -> _Call:
        text = ", ".join(f"{name}={size}" for name, size in sizes.items())
        announce("eager", script.name, text)
        inputs = names["inputs"](**sizes)
        before = [to_array(x).copy() for x in state]
        with _empty_products_zeroed():
            expected = None if text in fatal_calls else _results(program, inputs)
        return _Call(text, inputs, expected, before)

    def again(call: _Call) -> _Results:
        """In float64."""
        restore(call)
        return _results(program, [x.double() for x in call.inputs])

    def restore(call: _Call) -> None:
        for tensor, value in zip(state, call.state, strict=True):
            tensor.copy_(to_tensor(value))

    calls = list(map(in_eager, names["calls"]))
    restore(calls[0])
    announce("capture", script.name)
    example = names["inputs"](**names["example"])
    try:
        model = ofi.compile(
            program,
            *example,
            dynamic=names["dynamic"],
            toolchain=config.toolchain,
            device=config.device,
        )
    except Exception as error:
        return _not_compiled(script, error)

    outcome, is_in_step = DynamicOutcome(script, "compiled"), True
    for call in calls:
        announce("run", script.name, call.text)
        if state and not is_in_step:  # The program has no module, so this is all that is named.
            model.load_state_dict(dict.fromkeys(model.state_dict(), *call.state))
        answer = _judge(_results(model, call.inputs), call, again)
        is_in_step = answer == ("matched", "")  # A call that fails changes only eager's state.
        outcome.add_call(call.text, answer)
    return outcome


def _check_gradients(
    script: DynamicScript, config: Config, fatal_calls: Collection[str]
) -> DynamicOutcome:
    """At a few of the sizes, since eager runs five times for each. It aborts on many empty ones."""
    import_oneflow()
    names = script.names()
    announce("capture", script.name)
    try:
        backward = BackwardPass.of(names, names["inputs"](**names["example"]), names["dynamic"])
        model = ofi.compile(backward.graph, toolchain=config.toolchain, device=config.device)
    except LeftOutError as cause:
        return DynamicOutcome(script, "discarded", str(cause))
    except Exception as error:
        return _not_compiled(script, error)

    def answer_at(sizes: Mapping[str, int], text: str) -> tuple[Answer, str] | Failure:
        announce("eager", script.name, text)
        call = backward.call_for([*map(to_array, names["inputs"](**sizes))])
        announce("run", script.name, text)
        model.reset()
        try:
            actual = model.call_flat(call.inputs)
        except Exception as error:
            return _fault(error) or ("refused", _cause(error))
        announce("judge", script.name, text)
        return call.judge([actual[index] for index in call.gradients]) or ("matched", "")

    outcome = DynamicOutcome(script, "compiled")
    example, *others = (x for x in names["calls"] if 0 < math.prod(x.values()) <= _MOST_BACKWARD)
    for sizes in (example, *others[:: max(len(others) // 3, 1)]):
        if (text := describe_sizes(sizes)) not in fatal_calls:
            try:
                outcome.add_call(text, answer_at(sizes, text))
            except LeftOutError as cause:
                outcome.add_call(text, ("not compared", str(cause)))
    return outcome


def _not_compiled(script: DynamicScript, error: Exception) -> DynamicOutcome:
    if failure := _fault(error):
        return DynamicOutcome(script, "failed", failure=failure)
    return DynamicOutcome(script, "refused", _cause(error))


def _empty_products_zeroed() -> AbstractContextManager[None]:
    """Eager returns uninitialised memory from a matmul whose inner size is 0. Make it zeros."""
    tensor = import_oneflow().Tensor
    matmul = tensor.__matmul__

    def product(a: Any, b: Any) -> Any:
        return matmul(a, b) if a.shape[-1] else matmul(a, b).fill_(0)

    return replaced(tensor, "__matmul__", product)


def _results(function: Callable[..., Any], inputs: Sequence[Any]) -> _Results:
    try:
        return [to_array(tensor) for tensor in function(*inputs)]
    except Exception as error:
        # Eager's kernels run asynchronously. Wait for them, so an abort is blamed on this call.
        to_array(to_tensor(np.zeros(1, FLOAT32)) + 1)
        return error


def _judge(
    actual: _Results, call: _Call, exact: Callable[[_Call], _Results]
) -> tuple[Answer, str] | Failure:
    expected = call.expected
    if isinstance(actual, Exception):
        has_answer = isinstance(expected, list)
        # The program's own exception may come through if it is traced again.
        is_alike = type(actual) is type(expected) or isinstance(actual, ExecutionError)
        if (failure := _fault(actual)) and (has_answer or not is_alike):
            return failure
        return ("refused", _cause(actual)) if has_answer else ("both failed", "")
    if expected is None:
        return "not compared", "eager crashes or hangs"
    if isinstance(expected, Exception):
        if _EMPTY_REPEAT.search(str(expected)):
            return "not compared", "eager cannot repeat an empty tensor"
        detail = f"it answers, but eager raises {type(expected).__name__}: {_cause(expected)}"
        return Failure("wrong value", detail, f"eager raises {type(expected).__name__}")
    if not (problem := _difference(actual, expected)):
        return "matched", ""
    if _is_rounding(actual, expected, exact(call)):
        return "not compared", "eager's own rounding errors exceed the tolerance"
    return Failure("wrong value", problem, "elements" if "elements wrong" in problem else "types")


def _difference(actual: Sequence[Array], expected: Sequence[Array]) -> str | None:
    if len(actual) != len(expected):
        return f"there are {len(actual)} outputs, but should be {len(expected)}"
    for index, (found, wanted) in enumerate(zip(actual, expected, strict=True)):
        is_same = found.dtype == wanted.dtype and np.array_equal(found, wanted)
        if not is_same and (problem := compare(found, wanted, OP_TOLERANCE).problem):
            return f"output {index} {problem}"
    return None


def _is_rounding(actual: list[Array], expected: list[Array], exact: _Results) -> bool:
    """Whether eager's rounding explains the mismatch: we are at least as close to float64."""
    if [(x.shape, x.dtype) for x in actual] != [(x.shape, x.dtype) for x in expected]:
        return False
    if isinstance(exact, Exception):
        return False
    for ours, eagers, wide in zip(actual, expected, exact, strict=True):
        truth = wide.astype(eagers.dtype)
        if not compare(ours, eagers, OP_TOLERANCE).ok:
            our_error, their_error = (
                compare(x, truth, OP_TOLERANCE).severity for x in (ours, eagers)
            )
            if our_error > max(their_error, 1):
                return False
    return True


def _fault(error: Exception) -> Failure | None:
    """The bug that this exception shows, or None if it is an ordinary refusal."""
    if isinstance(error, DeviceError):
        raise error
    is_fault = isinstance(error, CompilerError | ExecutionError) and not isinstance(
        error, InputError
    )
    return failure_of_error(error) if is_fault or not isinstance(error, Error) else None


def _cause(error: Exception) -> str:
    text = error.diagnostics[0].message if isinstance(error, Error) else str(error)
    return _COLOURS.sub("", text).strip().partition("\n")[0]
