"""Runs a program of the dialect on OneFlow's eager kernels: the truth for any part of a model.

It runs in a process of its own, kept between calls, since OneFlow aborts on some operands.
"""

from __future__ import annotations

import atexit
import resource
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from oneflow_iree.frontend.framework import require_oneflow
from oneflow_iree.frontend.kernels import Kernel, run_kernel
from oneflow_iree.ir import Graph, Trait, Value
from oneflow_iree.ir.types import Array
from oneflow_iree.support.errors import Error
from oneflow_iree.support.worker import Worker, WorkerDiedError

_SECONDS_FOR_AN_OP = 900

# Python looks for modules in its working folder first, and the user's may hold any name.
_worker = Worker(_SECONDS_FOR_AN_OP, cwd=Path(__file__).parents[2])
atexit.register(_worker.stop)


def interpret(
    graph: Graph, inputs: Sequence[Array], *, jitter_seed: int | None = None
) -> dict[Value, Array]:
    """Every value of the graph. The types that it declares are not consulted.

    With `jitter_seed`, each float that an op reads is first moved by about one rounding error.
    """
    graph.require_straight_line("eager execution")
    require_oneflow()
    values = dict(zip(graph.inputs, inputs, strict=True))
    for index, op in enumerate(graph.ops()):
        if op.has(Trait.VARIABLE):
            values[op.result] = graph.weights[op.attributes["op_name"]]
            continue
        seed = None if jitter_seed is None else (jitter_seed, index)
        try:
            results = _worker.call(_run, Kernel.of(op), [values[x] for x in op.operands], seed)
        except WorkerDiedError as death:
            results = f"OneFlow {death.with_last_words}"
        if isinstance(results, str):
            raise Error(f"eager cannot run 'oneflow.{op.name}': {results}", op.source)
        values.update(zip(op.results, results, strict=True))
    return values


def _run(kernel: Kernel, operands: list[Array], seed: Sequence[int] | None) -> list[Array] | str:
    """In the worker: the op's results, or why it has none."""
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # Aborts are expected here.
    if seed is not None:
        rng = np.random.default_rng(seed)
        operands = [_jittered(operand, rng) for operand in operands]
    try:
        return run_kernel(kernel, operands)
    except Exception as error:
        return str(error).strip().partition("\n")[0] or type(error).__name__


def _jittered(array: Array, rng: np.random.Generator) -> Array:
    if array.dtype.kind != "f":
        return array
    steps = rng.integers(-1, 2, array.shape).astype(array.dtype)
    return np.asarray(array * (1 + steps * np.finfo(array.dtype).eps), array.dtype)
