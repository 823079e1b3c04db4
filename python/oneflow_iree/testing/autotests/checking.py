"""Compiles traced calls as one module, and compares their results. This is in a worker."""

from __future__ import annotations

import traceback
from collections.abc import Sequence

from oneflow_iree.checks.batch import Module, build_modules
from oneflow_iree.checks.compare import OP_TOLERANCE, problem_of
from oneflow_iree.compiler import driver
from oneflow_iree.compiler.config import Config
from oneflow_iree.ir.types import Array, TensorType
from oneflow_iree.support.errors import CompilerError, Error, ExecutionError, InputError
from oneflow_iree.support.worker import announce, send
from oneflow_iree.testing.autotests.calls import Call, Verdict
from oneflow_iree.toolchain import find_toolchain


def check(calls: Sequence[Call]) -> None:
    """Sends a `Verdict` for each."""
    config, graphs = Config(find_toolchain(None)), {}
    for index, call in enumerate(calls):
        announce("optimize", call.name)
        try:
            graph = driver.tune(driver.optimize(call.graph, config), config)
            graphs[call.name] = graph.copy(f"call{index}")
        except Exception as error:
            send(_failure(call.name, error))
    by_name = {call.name: call for call in calls}
    for module in build_modules(graphs, config):
        if isinstance(module, Module):
            for name in module.graphs:
                send(_compared(by_name[name], module))
        elif len(module.keys) == 1:  # No user compiles several together.
            send(_failure(module.keys[0], module.error))


def _compared(call: Call, module: Module) -> Verdict:
    announce("run", call.name)
    try:
        actual = module.call(call.name, call.inputs, {})
        problem = problem_of(actual, call.expected, OP_TOLERANCE, None)
        problem = problem or module.problem_in_state(call.name, call.state, OP_TOLERANCE)
    except Exception as error:
        return _failure(call.name, error)
    if problem and _is_log_softmax_of_one(call, actual):
        return Verdict(call.name, "differs", "log_softmax over one element is 0, and not 1.4e-6")
    return Verdict(call.name, "wrong" if problem else "matched", problem)


def _is_log_softmax_of_one(call: Call, actual: Sequence[Array]) -> bool:
    """The one row of docs/differences.md that these tests meet."""
    rows = [op.result.type.sizes[-1:] for op in call.graph.ops() if op.name == "log_softmax"]
    is_alike = list(map(TensorType.of, actual)) == list(map(TensorType.of, call.expected))
    return rows == [(1,)] and is_alike and not any(x.any() for x in actual)


def _failure(name: str, error: Exception) -> Verdict:
    """A failure of IREE is an `Error` too, but it is no clean refusal."""
    is_of_iree = isinstance(error, CompilerError | ExecutionError)
    if isinstance(error, InputError) or (isinstance(error, Error) and not is_of_iree):
        return Verdict(name, "refused", error.diagnostics[0].message)
    return Verdict(name, "crashed", "".join(traceback.format_exception(error)))
