"""Runs a program of the dialect on OneFlow's eager kernels: the truth for any part of a model.

It runs in a process of its own, kept between calls, since OneFlow aborts on some operands.
"""

from __future__ import annotations

import atexit
import os
import pickle
import re
import subprocess
import sys
import tempfile
import threading
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from oneflow_iree.frontend.framework import require_oneflow
from oneflow_iree.frontend.kernels import Kernel
from oneflow_iree.ir import Graph, Op, Trait, Value
from oneflow_iree.ir.types import Array
from oneflow_iree.support.errors import Error
from oneflow_iree.support.process import describe_exit

_FAILED_CHECK = re.compile(r"Check failed.*")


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
        results = _worker.run(op, [values[x] for x in op.operands], seed)
        values.update(zip(op.results, results, strict=True))
    return values


class _Worker:
    def __init__(self) -> None:
        self._process: subprocess.Popen[bytes] | None = None
        self._lock = threading.Lock()

    def run(self, op: Op, operands: list[Array], seed: object) -> list[Array]:
        with self._lock:
            try:
                answer = self._ask((Kernel.of(op), operands, seed))
            except (EOFError, OSError, pickle.UnpicklingError):
                answer = self._cause_of_death()
                self.stop()
            except BaseException:
                self.stop()  # Its late answer would be taken for the next op's.
                raise
        if isinstance(answer, str):
            raise Error(f"eager cannot run 'oneflow.{op.name}': {answer}", op.source)
        return list(answer)

    def leave_to_parent(self) -> None:
        """In a forked child, which must neither talk to that process nor end it."""
        self._process, self._lock = None, threading.Lock()

    def stop(self) -> None:
        if process := self._process:
            self._process = None
            process.kill()
            with suppress(OSError):
                process.communicate()
            self._log.close()

    def _ask(self, request: object) -> Any:
        if self._process is None:
            self._log = tempfile.TemporaryFile()  # noqa: SIM115
            command = [sys.executable, "-m", "oneflow_iree.frontend.kernel_server"]
            pipe = subprocess.PIPE
            # Python looks for modules in its folder first, and the user's may hold any name.
            self._process = subprocess.Popen(
                command, stdin=pipe, stdout=pipe, stderr=self._log, cwd=Path(__file__).parents[2]
            )
        assert self._process.stdin
        assert self._process.stdout
        pickle.dump(request, self._process.stdin)
        self._process.stdin.flush()
        return pickle.load(self._process.stdout)

    def _cause_of_death(self) -> str:
        if self._process is None:
            return "its process did not start"
        ending = f"OneFlow {describe_exit(self._process.wait())}"
        self._log.seek(0)
        check = _FAILED_CHECK.search(self._log.read().decode(errors="replace"))
        return f"{ending}: {check[0].strip()}" if check else ending


_worker = _Worker()
atexit.register(_worker.stop)
os.register_at_fork(after_in_child=_worker.leave_to_parent)
