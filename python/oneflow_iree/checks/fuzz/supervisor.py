"""Gives tasks to a worker process, and starts another when it crashes or hangs."""

from __future__ import annotations

import multiprocessing
import os
import queue
import re
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from multiprocessing.connection import Connection
from pathlib import Path

from oneflow_iree.checks.fuzz.dynamic.messages import CheckDynamic, WriteDynamic
from oneflow_iree.checks.fuzz.messages import Check, Reduce, Step, Write
from oneflow_iree.runtime.devices import find_device
from oneflow_iree.support import process
from oneflow_iree.support.errors import Error
from oneflow_iree.toolchain import Toolchain

_LEAST_SECONDS_TO_START = 300
_LONGEST_LINE = 200

Task = Write | Check | Reduce | WriteDynamic | CheckDynamic


class WorkerDiedError(Exception):
    def __init__(self, step: Step, ending: str, is_hang: bool) -> None:
        super().__init__(ending)
        self.step, self.is_hang = step, is_hang


class Supervisor:
    """One thread at a time may `run` tasks, and any may `close` it."""

    def __init__(self, toolchain: Toolchain, seconds_per_step: float, scratch: Path) -> None:
        scratch.mkdir(exist_ok=True)
        self._toolchain, self._seconds = toolchain, seconds_per_step
        self._environment = os.environ | {
            # Modules that are used once would only fill the user's cache.
            "ONEFLOW_IREE_CACHE": str(scratch),
            # A worker that is killed cannot clear up.
            "TMPDIR": str(scratch),
            "ONEFLOW_IREE_TIME_LIMIT": str(seconds_per_step),
            # Threads only spin on tensors this small.
            "OMP_NUM_THREADS": "1",
        }
        self._log = tempfile.TemporaryFile()  # noqa: SIM115
        self._running: tuple[subprocess.Popen[bytes], Connection] | None = None
        self._lock = threading.Lock()
        self._is_closed = False

    def run(self, task: Task) -> Iterator[object]:
        """The worker's answers. Raises `WorkerDiedError` with the step that it was at."""
        worker, channel = self._running or self._start()
        step, log_start = Step("start"), self._log_size()
        try:
            channel.send(task)
            while in_time := channel.poll(self._patience(step)):
                if (message := channel.recv()) is None:
                    return
                if isinstance(message, Error):
                    raise message
                if isinstance(message, Step):
                    step, log_start = message, self._log_size()
                else:
                    yield message
        except (EOFError, ConnectionError):
            in_time = True
        ending = process.describe_exit(worker.wait()) if in_time else "ran out of time"
        process.kill_tree(worker)
        channel.close()
        self._running = None
        ending += self._last_words(log_start)
        if step.stage == "start" or self._is_closed:
            raise Error(f"the fuzzer's worker {ending}")
        raise WorkerDiedError(step, ending, is_hang=not in_time)

    def close(self) -> None:
        with self._lock:
            self._is_closed = True
            if running := self._running:
                process.kill_tree(running[0])

    def _start(self) -> tuple[subprocess.Popen[bytes], Connection]:
        with self._lock:
            if self._is_closed:
                raise Error("the fuzzer has stopped")
            ours, theirs = multiprocessing.Pipe()
            with theirs:
                worker = subprocess.Popen(
                    [sys.executable, "-m", f"{__package__}.worker", str(theirs.fileno())],
                    stdin=subprocess.DEVNULL,
                    stdout=self._log,
                    stderr=self._log,
                    env=self._environment,
                    pass_fds=[theirs.fileno()],
                )
            ours.send(self._toolchain)
            self._running = worker, ours
            return self._running

    def _patience(self, step: Step) -> float | None:
        """The worker itself ends a toolchain's program that hangs, so it is given time to."""
        if step.stage == "toolchain":
            return None
        least = _LEAST_SECONDS_TO_START if step.stage == "start" else 0
        return max(2 * self._seconds, least) + find_device().seconds_in_queue

    def _log_size(self) -> int:
        return os.fstat(self._log.fileno()).st_size

    def _last_words(self, start: int) -> str:
        """OneFlow's failed check, or else the last line, which is Python's exception."""
        text = os.pread(self._log.fileno(), 1 << 20, start).decode(errors="replace").strip()
        check = re.search(r"Check failed.*", text)
        line = check[0] if check else text.rpartition("\n")[2] if "Traceback" in text else ""
        return f": {line[:_LONGEST_LINE]}" if line else ""


@contextmanager
def supervisors(
    count: int, toolchain: Toolchain, seconds_per_step: float
) -> Iterator[tuple[queue.SimpleQueue[Supervisor], ThreadPoolExecutor]]:
    """The idle ones, and a thread for each."""
    idle: queue.SimpleQueue[Supervisor] = queue.SimpleQueue()
    with ExitStack() as stack:
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="oneflow-iree-")))
        threads = ThreadPoolExecutor(count)
        stack.callback(threads.shutdown, cancel_futures=True)
        for _ in range(count):
            supervisor = Supervisor(toolchain, seconds_per_step, scratch)
            stack.callback(supervisor.close)
            idle.put(supervisor)
        yield idle, threads
