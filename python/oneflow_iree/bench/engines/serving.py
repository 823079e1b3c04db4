"""An engine's process. It answers each line of its input with a line of JSON."""

from __future__ import annotations

import importlib
import json
import os
import re
import statistics
import sys
import time
import traceback
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from oneflow_iree.bench.engines.job import Job, Loaded
from oneflow_iree.bench.timing import seconds_of
from oneflow_iree.support.errors import Error

TURN, PEAK = "turn", "peak"

_SECONDS_IN_A_TURN = 0.25
_QUIET_SECONDS, _LONGEST_WAIT = 0.02, 1.0


class _Server:
    def __init__(self, job: Job) -> None:
        self._job = job
        self._loaded: Loaded | None = None

    def answer(self, request: str) -> Any:
        if request == TURN and self._loaded:
            timer = self._loaded.timer
            return timer() if timer else _turn(partial(seconds_of, self._loaded.call))
        if request == PEAK and self._loaded:
            return None if self._loaded.timer else _peak_bytes()
        module, function = request.split(".")
        result = getattr(importlib.import_module(f"{__package__}.{module}"), function)(self._job)
        if not isinstance(result, Loaded):
            return result
        self._loaded = result
        _forget_peak()
        self._job.save_arrays(request, result.call())
        return {"version": result.version, "compile_seconds": result.compile_seconds}


def _turn(timer: Callable[[], float]) -> float:
    """The median of several calls. The first refills the caches, and counts only if it is long."""
    samples = [total := timer()]
    while total < _SECONDS_IN_A_TURN:
        samples.append(timer())
        total += samples[-1]
    return statistics.median(samples[1:] or samples)


def _wait_for_quiet() -> None:
    """Pools of threads spin for a while after their work, which would slow the next engine."""
    for _ in range(round(_LONGEST_WAIT / _QUIET_SECONDS)):
        before = time.process_time()
        time.sleep(_QUIET_SECONDS)
        if time.process_time() - before < _QUIET_SECONDS / 10:
            return


def _forget_peak() -> None:
    """Building a model, and giving it another engine's weights, is not the cost of running it."""
    with suppress(OSError):
        Path("/proc/self/clear_refs").write_text("5")


def _peak_bytes() -> int | None:
    # `ru_maxrss` would count the memory of the process that started this one.
    status = Path("/proc/self/status")
    peak = re.search(r"VmHWM:\s*(\d+) kB", status.read_text() if status.exists() else "")
    return int(peak[1]) * 1024 if peak else None


def main() -> None:
    server = _Server(Job(**json.loads(sys.argv[1])))
    requests, answers = (int(descriptor) for descriptor in sys.argv[2:])
    with os.fdopen(answers, "w", buffering=1) as channel:
        for line in os.fdopen(requests):
            try:
                reply = {"answer": server.answer(line.strip())}
            except Error as error:
                reply = {"error": str(error)}
            except Exception as error:
                traceback.print_exc()
                reply = {"error": f"{type(error).__name__}: {error}"}
            _wait_for_quiet()
            channel.write(json.dumps(reply) + "\n")


if __name__ == "__main__":
    main()
