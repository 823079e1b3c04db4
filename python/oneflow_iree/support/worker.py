"""Calls functions in another process, where a crash or a hang cannot take the caller with it.

    def check(name):            # Runs in the worker: any function at the top level of a module.
        announce("run", name)   # Starts a step. A crash is put down to it.
        return ...

    with Worker(seconds=60) as worker:
        try:
            result = worker.call(check, "relu")
        except WorkerDiedError as death:
            print(death.step.stage, death, death.tail)

A worker may run on another version of Python and NumPy, with few packages. So this module
imports only what needs nothing but the standard library.
"""

from __future__ import annotations

import functools
import io
import os
import pickle
import re
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from multiprocessing.connection import Connection, Pipe
from pathlib import Path
from typing import Any, Literal, ParamSpec, TypeVar

from oneflow_iree.support.errors import Error
from oneflow_iree.support.process import describe_exit, renew_in_forks

P = ParamSpec("P")
T = TypeVar("T")
W = TypeVar("W", bound="Worker")

START = "start"
"""The stage of a call that has announced no step yet."""

_SECONDS_BETWEEN_LOOKS = 1.0
_LONGEST_LOG, _LONGEST_TAIL, _LONGEST_LINE = 1 << 20, 3000, 200
# Its input closes when the caller ends, however that happens. A thread in the worker would not
# do: native code that hangs may hold the interpreter's lock.
_WATCHDOG = 'read -r _; kill -s KILL -- "-$0"; command -p rm -rf "$1"'


@dataclass(frozen=True)
class Step:
    stage: str = START
    subject: Any = None
    """The case or program that it works on, if there is just one."""
    detail: str = ""


class WorkerDiedError(Exception):
    """Its text is a phrase such as "crashed (SIGSEGV)" or "timed out after 60 s".

    `log` is what the worker printed during `step`.
    """

    def __init__(self, ending: str, step: Step, log: str, *, is_hang: bool) -> None:
        super().__init__(ending)
        self.step, self.log, self.is_hang = step, log, is_hang
        self.suspects: tuple[str, ...] = ()

    def __reduce__(self) -> tuple[Any, ...]:
        again = functools.partial(WorkerDiedError, is_hang=self.is_hang)
        return again, (str(self), self.step, self.log)

    @property
    def kind(self) -> Literal["crash", "time-out"]:
        return "time-out" if self.is_hang else "crash"

    @property
    def tail(self) -> str:
        return self.log[-_LONGEST_TAIL:]

    @property
    def with_last_words(self) -> str:
        """The phrase, and then OneFlow's failed check or Python's exception, in one line."""
        check = re.search(r"Check failed.*", self.log)
        line = check[0] if check else self.log.rpartition("\n")[2] * ("Traceback" in self.log)
        return f"{self}: {line.strip()[:_LONGEST_LINE]}" if line else str(self)


class Worker:
    """A process that starts on the first call, and again on the first call after it has died.

    `seconds` limits each step, and may depend on the step. `environment` replaces `os.environ`,
    except that `TMPDIR` is a folder that goes with the process. So does all that the process
    started, even if the caller is killed. Threads take turns at `call`, and any may `close`.
    """

    def __init__(
        self,
        seconds: float | Callable[[Step], float],
        *,
        python: str | Path = sys.executable,
        environment: Mapping[str, str] | None = None,
        cwd: Path | None = None,
    ) -> None:
        self._seconds = seconds
        self._start = functools.partial(_Process, python, environment, cwd)
        self._process: _Process | None = None
        self._lock, self._turn = threading.Lock(), threading.Lock()
        self._is_closed = False
        renew_in_forks(self)

    def call(self, function: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> T:
        """An `Error` is raised again here. Any other exception ends the worker, as a crash does."""
        messages: Generator[Any, None, T] = self.stream(function, *args, **kwargs)
        try:
            with self._turn:
                while True:
                    next(messages)
        except StopIteration as end:
            result: T = end.value
            return result

    def stream(
        self, function: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs
    ) -> Generator[Any, None, T]:
        """Like `call`, but for one thread, and it yields what the function passes to `send`."""
        request = pickled((function, args, kwargs))
        with self._lock:
            self._check_open()
            process = self._process = self._process or self._start()
        step, log_start = Step(), process.log_size()
        try:
            with suppress(ConnectionError):  # It has died, which `receive` finds.
                process.channel.send_bytes(request)
            while message := process.receive(seconds := self._limit(step)):
                kind, value, log_size = message
                if kind == "step":
                    step, log_start = value, log_size
                elif kind == "item":
                    yield value
                else:
                    break
            else:
                self._check_open()
                raise process.death(step, log_start, seconds)
        except BaseException:
            self.stop()  # Also if the caller gave up: a late answer would pass for the next one.
            raise
        if kind == "error":
            raise value
        result: T = value
        return result

    def stop(self) -> None:
        """End the process. The next call gets a fresh one."""
        with self._lock:
            if self._process:
                self._process.end()
            self._process = None

    def close(self) -> None:
        """End the process for good. A call that is under way, or comes later, is an `Error`."""
        self._is_closed = True
        self.stop()

    def __enter__(self: W) -> W:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _limit(self, step: Step) -> float:
        return self._seconds(step) if callable(self._seconds) else self._seconds

    def _check_open(self) -> None:
        if self._is_closed:
            raise Error("the worker process was stopped")

    def renew_after_fork(self) -> None:
        """A forked child must neither talk to the process, nor end it, nor keep it alive."""
        if self._process:
            self._process.hang_up()
        self._process, self._lock, self._turn = None, threading.Lock(), threading.Lock()


def survive(
    names: Iterable[str], start: Callable[[list[str]], Iterable[tuple[str | None, T]]]
) -> Iterator[T | WorkerDiedError]:
    """Get an answer for each name, however often the worker dies.

    `start` streams the work on some names. Each answer comes with the name that it settles, if any.
    A death is yielded with its `suspects`: the subject of its step, or else all that are not yet
    settled. Several suspects are first tried one by one.
    """
    pending = dict.fromkeys(names)
    while pending:
        try:
            for name, answer in start(list(pending)):
                if name is not None:
                    del pending[name]
                yield answer
            return
        except WorkerDiedError as error:
            death = error
        subject = death.step.subject
        death.suspects = (subject,) if subject in pending else tuple(pending)
        for name in death.suspects:
            del pending[name]
            if len(death.suspects) > 1:
                yield from survive([name], start)
        if death.suspects:
            yield death


class _Process:
    def __init__(
        self, python: str | Path, environment: Mapping[str, str] | None, cwd: Path | None
    ) -> None:
        self._folder = tempfile.mkdtemp(prefix="oneflow-iree-")
        self._log = Path(self._folder, "worker.log")
        self.channel, theirs = Pipe()
        program = f"import {__name__} as worker; worker._serve({theirs.fileno()})"
        try:
            with theirs, self._log.open("ab") as log:
                self._child = subprocess.Popen(
                    [python, "-u", "-c", program],
                    stdin=subprocess.DEVNULL,
                    stdout=log,
                    stderr=log,
                    cwd=cwd,
                    env={**(environment or os.environ), "TMPDIR": self._folder},
                    pass_fds=[theirs.fileno()],
                    # One signal then reaches all that it starts, and Ctrl-C only the caller.
                    start_new_session=True,
                )
        except OSError as error:
            shutil.rmtree(self._folder)
            raise Error(f"cannot run {python}: {error.strerror}") from error
        self._watchdog = subprocess.Popen(
            ["/bin/sh", "-c", _WATCHDOG, str(self._child.pid), self._folder],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )

    def receive(self, seconds: float) -> Any:
        """The next message, or None if the process has ended or the time is up."""
        deadline = time.monotonic() + seconds
        while (left := deadline - time.monotonic()) > 0:
            # What it has forked may hold the channel open, so silence is no sure sign of life.
            has_ended = self._child.poll() is not None
            if self.channel.poll(0 if has_ended else min(left, _SECONDS_BETWEEN_LOOKS)):
                with suppress(EOFError, OSError):
                    return pickle.loads(self.channel.recv_bytes())
                with suppress(subprocess.TimeoutExpired):
                    self._child.wait(min(left, _SECONDS_BETWEEN_LOOKS))
            if has_ended:
                break
        return None

    def log_size(self) -> int:
        with suppress(OSError):
            return self._log.stat().st_size
        return 0

    def death(self, step: Step, log_start: int, seconds: float) -> WorkerDiedError:
        status, text = self._child.poll(), ""
        with suppress(OSError), self._log.open("rb") as log:
            log.seek(max(log_start, self.log_size() - _LONGEST_LOG))
            text = log.read().decode(errors="replace").strip()
        ending = f"timed out after {seconds:g} s" if status is None else describe_exit(status)
        return WorkerDiedError(ending, step, text, is_hang=status is None)

    def end(self) -> None:
        with suppress(ProcessLookupError, PermissionError):  # Only zombies, or none, are left.
            os.killpg(self._child.pid, signal.SIGKILL)
        self._watchdog.kill()
        self._watchdog.communicate()
        self._child.wait()
        shutil.rmtree(self._folder, ignore_errors=True)

    def hang_up(self) -> None:
        self.channel.close()
        if self._watchdog.stdin:
            self._watchdog.stdin.close()


# The worker's side.

_caller: Connection | None = None


def announce(stage: str, subject: Any = None, detail: str = "") -> None:
    """Start a step, with a fresh time limit. Outside a worker this does nothing."""
    _post("step", Step(stage, subject, detail))


def send(item: object) -> None:
    """Give an item to the caller of `Worker.stream`. It has it even if the worker dies later."""
    _post("item", item)


def _post(kind: str, value: object) -> None:
    if _caller:
        _caller.send_bytes(pickled((kind, value, os.fstat(2).st_size)))


def _serve(descriptor: int) -> None:
    global _caller  # noqa: PLW0603
    os.set_inheritable(descriptor, False)
    _caller = Connection(descriptor)
    while True:
        try:
            request = _caller.recv_bytes()
        except (EOFError, ConnectionError):
            return
        try:
            function, args, kwargs = pickle.loads(request)
            _post("result", function(*args, **kwargs))
        except Error as error:
            _post("error", error)


class _Pickler(pickle.Pickler):
    """Paths and arrays pickle under names that differ between versions of Python and NumPy."""

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, Path):
            return _path, (str(value),)
        is_array = (type(value).__module__, type(value).__name__) == ("numpy", "ndarray")
        if is_array and value.dtype.kind in "biufc":
            return _array, (value.tobytes(), value.dtype.str, value.shape)
        return NotImplemented


def pickled(value: object) -> bytes:
    buffer = io.BytesIO()
    _Pickler(buffer, protocol=5).dump(value)
    return buffer.getvalue()


def _path(text: str) -> Path:
    return Path(text)


def _array(data: bytes, dtype: str, shape: tuple[int, ...]) -> Any:
    import numpy as np

    return np.frombuffer(data, dtype).reshape(shape).copy()
