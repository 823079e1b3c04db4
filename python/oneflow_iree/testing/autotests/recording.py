"""Runs one test, and traces each of its calls. This is in a worker that has PyTorch.

A test makes every call in both frameworks, and drops the arguments that PyTorch rejects.
"""

from __future__ import annotations

import functools
import importlib
import inspect
import random
import runpy
import sys
import textwrap
import traceback
import unittest
import zlib
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from oneflow_iree.compiler.arguments import Arguments, Signature
from oneflow_iree.compiler.dynamic import traced
from oneflow_iree.frontend import EagerProgram, import_oneflow
from oneflow_iree.frontend.framework import is_oneflow_tensor, replaced
from oneflow_iree.frontend.state.tensors import state_restored
from oneflow_iree.ir.types import Array
from oneflow_iree.ops.random import RANDOM_STATE
from oneflow_iree.support.errors import Error
from oneflow_iree.support.worker import announce, send
from oneflow_iree.testing.autotests.calls import Call, Verdict
from oneflow_iree.testing.autotests.finding import Test

Function = Callable[..., Any]

TRACING = "tracing"
_TOOLS = "oneflow.test_utils.automated_test_util"
_TRIES_FOR_A_DRAW = 20
_LONGEST_ARGUMENTS = 300
_MOVES = ("to", "cpu", "to_global", "to_local")
_RANDOM = "it is random"
_LEFT_OUT = {
    **dict.fromkeys(("backward", "grad"), "it computes a gradient"),
    **dict.fromkeys(("empty", "empty_like", "new_empty"), "it gives uninitialised memory"),
    **dict.fromkeys(("Parameter", "requires_grad_", "pin_memory"), "it only marks a tensor"),
}


class _Enough(BaseException):
    """Ends a test, whatever that catches."""


def record(test: Test, seed: int, draws: int, most_calls: int) -> None:
    """Sends a `Call` or a `Verdict` for each call."""
    tools = importlib.import_module(f"{_TOOLS}.torch_flow_dual_object")
    announce("test")
    _Recording.current = recording = _Recording(test, draws, most_calls)
    try:
        suite = _load(test.file)[test.suite]
        method = getattr(suite, test.method)
        if any(getattr(x, "__unittest_skip__", False) for x in (suite, method)):
            raise unittest.SkipTest("")
        _seed(zlib.crc32(f"{seed} {test}".encode()))
        with ExitStack() as stack:
            for name, hook in (
                ("get_pytorch_oneflow_res", recording.note_path),
                ("get_oneflow_eager_res", recording.call),
            ):
                original = getattr(tools, name)
                stack.enter_context(replaced(tools, name, functools.partial(hook, original)))
            method(suite(test.method))
    except _Enough:
        pass
    except unittest.SkipTest:
        send(Verdict(str(test), "test skipped"))
    except Exception as error:
        summary = f"{type(error).__name__}: {str(error).strip()}".partition("\n")[0]
        send(Verdict(str(test), "test ended", summary))


@functools.lru_cache(maxsize=1)
def _load(file: Path) -> dict[str, Any]:
    for module in (_TOOLS, f"{_TOOLS}.torch_flow_dual_object"):
        vars(sys.modules[module])["autotest"] = _autotest
    vars(np).setdefault("int", int)  # The tests are older than its removal.
    if str(file.parent) not in sys.path:
        sys.path.append(str(file.parent))
    return runpy.run_path(str(file))


def _seed(seed: int) -> None:
    random.seed(seed)
    np.random.seed(seed)  # noqa: NPY002
    sys.modules[f"{_TOOLS}.generators"].rng.bit_generator.state = np.random.PCG64(seed).state
    sys.modules["torch"].manual_seed(seed)
    import_oneflow().manual_seed(seed)


def _autotest(*_: Any, **__: Any) -> Callable[[Function], Function]:
    """In place of OneFlow's, which also compares with PyTorch, with nn.Graph and the gradients."""
    tools = sys.modules[f"{_TOOLS}.torch_flow_dual_object"]

    def decorate(body: Function) -> Function:
        @functools.wraps(body)
        def run(*args: Any, **kwargs: Any) -> None:
            recording = _Recording.current
            for _ in range(_TRIES_FOR_A_DRAW * recording.draws):
                if recording.drawn[body.__code__] == recording.draws:
                    return
                tools.clear_note_fake_program()
                try:
                    body(*args, **kwargs)
                except tools.PyTorchDoesNotSupportError:
                    continue
                recording.drawn[body.__code__] += 1
            if not recording.drawn[body.__code__]:
                raise ValueError("PyTorch rejects all the arguments that it draws")

        return run

    return decorate


class _Recording:
    current: _Recording

    def __init__(self, test: Test, draws: int, most_calls: int) -> None:
        self.draws, self.drawn = draws, Counter[object]()
        self._test, self._most_calls = test, most_calls
        self._count, self._path = 0, ""

    def note_path(self, original: Function, *args: Any) -> Any:
        """Such as "nn.functional.relu". The call of an operator has none."""
        self._path = inspect.signature(original).bind(*args).arguments["name"]
        try:
            return original(*args)
        finally:
            self._path = ""

    def call(
        self,
        _: Function,
        function: Function,
        args: Sequence[Any],
        kwargs: Mapping[str, Any],
        *__: Any,
        **___: Any,
    ) -> Any:
        if _is_sequence(getattr(function, "__self__", None)):
            return function(*args, **kwargs)  # Python's own call, on a tuple of results.
        name, callee, operands = _as_written(function, self._path, args)
        label, flow = f"{self._test}: {name}", import_oneflow()
        program, given, shown = _as_program(callee, operands, kwargs)
        before = _snapshot(given)
        generator = flow.get_rng_state().numpy()
        result = function(*args, **kwargs)
        tensors = list(filter(is_oneflow_tensor, result if _is_sequence(result) else [result]))
        flow._oneflow_internal.eager.Sync()  # If a kernel aborts, it does so in the test's step.
        if reason := _why_left_out(name.rpartition(".")[2], operands, tensors):
            send(Verdict(label, "left out", reason))
        elif not np.array_equal(generator, flow.get_rng_state().numpy()):
            send(Verdict(label, "left out", _RANDOM))
        else:
            self._count += 1
            label = f"{self._test} #{self._count}: {name}{shown}"
            announce(TRACING, label)
            send(_traced(label, program, before))
            announce("test")
            if self._count == self._most_calls:
                raise _Enough
        return result


def _is_sequence(value: object) -> bool:
    return isinstance(value, tuple | list) or type(value).__name__ == "TensorTuple"


def _as_written(function: Any, path: str, args: Sequence[Any]) -> tuple[str, Any, Sequence[Any]]:
    """A name, what a user would write for this call, and its positional arguments."""
    flow, owner = import_oneflow(), getattr(function, "__self__", None)
    if isinstance(function, flow.nn.Module):
        return f"{type(function).__name__}[{function.extra_repr()}]", function, args
    if is_oneflow_tensor(owner):
        name = path.rpartition(".")[2] or function.__name__
        if not hasattr(owner, name):  # An operator that is written in Python.
            name = next(x for x, y in vars(flow.Tensor).items() if y is function.__func__)
        return f"Tensor.{name}", lambda x, /, *a, **k: getattr(x, name)(*a, **k), (owner, *args)

    def look_up() -> Any:
        return functools.reduce(lambda x, y: getattr(x, y, None), path.split("."), flow)

    if look_up() is function:  # A trace replaces some functions, so it must look again.
        return f"flow.{path}", lambda *a, **k: look_up()(*a, **k), args  # noqa: PLW0108
    return getattr(function, "__name__", path), function, args


def _as_program(
    callee: Any, args: Sequence[Any], kwargs: Mapping[str, Any]
) -> tuple[Function, list[Any], str]:
    """A function of the call's tensors, those tensors, and the arguments as text.

    The other arguments are part of the program, as the slice is in `x[1:]`.
    """
    tensors: list[Any] = []

    def taken(tensor: Any) -> _Operand:
        tensors.append(tensor)
        return _Operand(len(tensors) - 1, f"<{tensor.dtype} {list(tensor.shape)}>")

    template = _mapped((tuple(args), dict(kwargs)), import_oneflow().Tensor, taken)

    def program(*inputs: Any) -> Any:
        positional, keywords = _mapped(template, _Operand, lambda x: inputs[x.index])
        return callee(*positional, **keywords)

    shown = [*map(repr, template[0]), *(f"{key}={x!r}" for key, x in template[1].items())]
    return program, tensors, textwrap.shorten(f"({', '.join(shown)})", _LONGEST_ARGUMENTS)


@dataclass(frozen=True, repr=False)
class _Operand:
    index: int
    text: str

    def __repr__(self) -> str:
        return self.text.replace("oneflow.", "")


def _mapped(value: Any, kind: type, convert: Function) -> Any:
    if isinstance(value, kind):
        return convert(value)
    if type(value) is dict:
        return {key: _mapped(x, kind, convert) for key, x in value.items()}
    if type(value) in (tuple, list):
        return type(value)(_mapped(x, kind, convert) for x in value)
    return value


def _why_left_out(name: str, operands: Sequence[Any], results: Sequence[Any]) -> str | None:
    if name in _LEFT_OUT:
        return _LEFT_OUT[name]
    if not results and name != "__setitem__":
        return "it returns no tensor"
    if name in _MOVES and operands[0].dtype == results[0].dtype:
        return "it only places a tensor on the CPU"
    return None


def _snapshot(tensors: Sequence[Any]) -> tuple[Signature, list[Array]] | Error:
    """The call may change its arguments."""
    try:
        arguments = Arguments.of(tensors)
    except Error as error:
        return error
    return arguments.signature, [x.copy() for x in arguments.arrays]


def _traced(
    label: str, program: Function, arguments: tuple[Signature, list[Array]] | Error
) -> Call | Verdict:
    if isinstance(arguments, Error):
        return Verdict(label, "refused", arguments.diagnostics[0].message)
    (signature, inputs), eager = arguments, EagerProgram.of(program)
    try:
        trace = traced(eager, signature, None)
        with state_restored(eager) as read_state:
            expected = trace.run_eagerly(eager, signature.structure, inputs)
            state = read_state()
    except Error as error:
        if _varies(eager, signature, inputs):  # Dropout has a generator of its own.
            return Verdict(label, "left out", _RANDOM)
        return Verdict(label, "refused", error.diagnostics[0].message)
    except Exception:
        return Verdict(label, "crashed", traceback.format_exc())
    if RANDOM_STATE in (graph := trace.program).state_names:  # Eager gave it our numbers.
        return Verdict(label, "left out", _RANDOM)
    return Call(label, graph, inputs, expected, {name: state[name] for name in graph.state_names})


def _varies(eager: EagerProgram, signature: Signature, inputs: Sequence[Array]) -> bool:
    try:
        first, second = (eager.run(signature.structure, inputs)[0] for _ in range(2))
    except Error:
        return False
    return [x.tobytes() for x in first] != [x.tobytes() for x in second]
