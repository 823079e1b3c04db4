"""Forks this process to run what may crash or do harm, and keeps a fork from tearing a trace."""

from __future__ import annotations

# This and `logging` take locks at a fork. Our handler must wait first, so it is registered later.
import concurrent.futures.thread  # noqa: F401
import faulthandler
import fcntl
import gc
import logging  # noqa: F401
import os
import re
import resource
import select
import signal
import stat
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from pathlib import Path
from typing import NoReturn

from oneflow_iree.frontend.sources import source_of
from oneflow_iree.support import progress
from oneflow_iree.support.errors import Error

_POLL_SECONDS = 0.05
_POLLS_ASLEEP = 20
_MOST_SECONDS = 300
_LONGEST_CAUSE = 300
_LAST_WORDS = "If it crashes: "
_DONE = b"."
_FRAME = re.compile(r'^  File "(.*)", line (\d+) in (.*)$', re.MULTILINE)
_FATAL = re.compile(r"^F\d+ [\d:.]+ +\d+ \S+\] *(.*)|^  what\(\): *(.*)", re.MULTILINE)
_SIGNALS = {
    "Floating point exception": "it divides by zero, so look for a size or a step of 0",
    "Segmentation fault": "a segmentation fault",
}

PATIENCE_SECONDS = 10.0
"""How long a fork waits. The trace may itself be waiting for the thread that forks."""


def in_child(work: Callable[[], bytes], activity: str) -> bytes | None:
    """What `work` returns in a forked copy of this process.

    If it kills that copy, an `Error` at the user's line. None if the copy cannot do the work: it
    raised, or it waits for a thread that it does not have.
    """
    with ExitStack() as stack:
        try:
            answer, log = (stack.enter_context(open(os.memfd_create(x), "r+b", 0)) for x in "al")
            listening, telling = os.pipe()
            stack.callback(os.close, listening)
            try:
                if (child := os.fork()) == 0:
                    _serve(work, answer.fileno(), log.fileno(), telling)
            finally:
                os.close(telling)
        except OSError:
            return None
        stack.callback(_end, child)
        if not _has_ended(child, listening):
            return None
        is_done = os.read(listening, 1) == _DONE
        (file := answer if is_done else log).seek(0)
        content = file.readall()
    if not is_done and (crash := _crash(content.decode(errors="replace"), activity)):
        raise crash
    return content if is_done else None


def if_crashed(message: str) -> None:
    """In the child: what the `Error` is to say of a crash from now on."""
    os.write(2, f"\n{_LAST_WORDS}{message}\n".encode())


def _serve(work: Callable[[], bytes], answer: int, log: int, telling: int) -> NoReturn:
    try:
        gc.freeze()  # The finalizers of the caller's garbage are the caller's to run.
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        _detach_files({answer, log, telling})
        os.dup2(log, 2)
        faulthandler.disable()
        faulthandler.enable(log, all_threads=False)
        sleep = time.sleep
        time.sleep = lambda seconds: sleep(min(float(seconds), 0.001))
        with progress.reported_to(nullcontext):
            result = work()
        with open(answer, "wb") as file:
            file.write(result)
        os.write(telling, _DONE)
    finally:
        os._exit(0)


def _detach_files(kept: set[int]) -> None:
    """The copy must not write to the caller's files and sockets, nor move their positions."""
    null = os.open(os.devnull, os.O_RDWR)
    for number in set(map(int, os.listdir("/proc/self/fd"))) - kept - {null}:
        with suppress(OSError):
            is_input = fcntl.fcntl(number, fcntl.F_GETFL) & os.O_ACCMODE == os.O_RDONLY
            if is_input and stat.S_ISREG(os.fstat(number).st_mode):
                own = os.open(f"/proc/self/fd/{number}", os.O_RDONLY)
                os.lseek(own, os.lseek(number, 0, os.SEEK_CUR), os.SEEK_SET)
                os.dup2(own, number)
                os.close(own)
            else:
                os.dup2(null, number)


def _has_ended(child: int, listening: int) -> bool:
    poll, asleep, deadline = select.poll(), 0, time.monotonic() + _MOST_SECONDS
    poll.register(listening)
    while not poll.poll(_POLL_SECONDS * 1000):
        try:
            state = Path(f"/proc/{child}/stat").read_bytes().rpartition(b") ")[2][:1]
        except OSError:
            return bool(poll.poll(0))
        asleep = asleep + 1 if state in (b"S", b"Z") else 0
        if asleep == _POLLS_ASLEEP or time.monotonic() > deadline:
            return False
    return True


def _end(child: int) -> None:
    with suppress(ChildProcessError, ProcessLookupError):  # The caller may reap its children.
        if os.waitpid(child, os.WNOHANG)[0] == 0:
            os.kill(child, signal.SIGKILL)
            os.waitpid(child, 0)


def _crash(log: str, activity: str) -> Error | None:
    words, found, stack = re.sub(r"\x1b\[[\d;]*m", "", log).rpartition("Fatal Python error: ")
    if not found:
        return None
    name = stack.partition("\n")[0]
    checks = [first or second for first, second in _FATAL.findall(words)]
    cause = " ".join(checks[0].split()) if checks else _SIGNALS.get(name, name.lower())
    frames = [(function, file, int(line)) for file, line, function in _FRAME.findall(stack)]
    _, is_prepared, prepared = words.rpartition(_LAST_WORDS)
    return Error(
        prepared.partition("\n")[0]
        if is_prepared
        else f"{activity} failed: this call crashes OneFlow ({cause[:_LONGEST_CAUSE]}); "
        "check its arguments and the shapes of its tensors",
        source_of(reversed(frames)),
    )


class _TraceLock:
    """Lets one thread trace at a time, and keeps a fork from copying a trace that is half done."""

    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._forking: set[int] = set()
        """The threads that took the lock for a fork."""
        self._is_torn = False

    @contextmanager
    def held(self) -> Iterator[None]:
        if self._is_torn:
            raise Error(
                "this process was forked while another thread was tracing a program, so it cannot "
                "trace, as a compile or a new shape needs; fork when that compile has ended, or "
                "use multiprocessing's 'spawn'"
            )
        with self._lock:
            yield

    def before_fork(self) -> None:
        if not self._is_torn and self._lock.acquire(timeout=PATIENCE_SECONDS):
            self._forking.add(threading.get_ident())

    def in_parent(self) -> None:
        if threading.get_ident() in self._forking:
            self._forking.remove(threading.get_ident())
            self._lock.release()

    def in_child(self) -> None:
        self._is_torn = threading.get_ident() not in self._forking
        self.in_parent()


_trace_lock = _TraceLock()
trace_lock = _trace_lock.held
os.register_at_fork(
    before=_trace_lock.before_fork,
    after_in_parent=_trace_lock.in_parent,
    after_in_child=_trace_lock.in_child,
)
