"""Processes: running one with a time limit, saying how it ended, and renewing state in a fork."""

from __future__ import annotations

import os
import signal
import subprocess
import threading
import weakref
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from types import FrameType
from typing import Literal, Protocol

from oneflow_iree.support.errors import Error

_DEFAULT_TIME_LIMIT = 900.0


@dataclass(frozen=True)
class Finished:
    stdout: str
    stderr: str
    failure: str | None
    """None on success, and otherwise a phrase such as "crashed (SIGSEGV)"."""
    abnormal_end: Literal["crash", "time-out"] | None = None

    @classmethod
    def of(cls, status: int, stdout: str, stderr: str) -> Finished:
        # A wrapper script passes a signal on as 128 plus its number.
        has_crashed = status < 0 or 128 < status < 128 + signal.NSIG
        failure = describe_exit(status) if status else None
        return cls(stdout, stderr, failure, "crash" if has_crashed else None)


def time_limit(default: float = _DEFAULT_TIME_LIMIT) -> float:
    """The seconds that a toolchain's program may take: `$ONEFLOW_IREE_TIME_LIMIT`, if set."""
    text = os.environ.get("ONEFLOW_IREE_TIME_LIMIT")
    with suppress(ValueError):
        seconds = float(text or default)
        if 0 < seconds < float("inf"):
            return seconds
    raise Error(f"ONEFLOW_IREE_TIME_LIMIT must be a positive number of seconds, not '{text}'")


def describe_exit(status: int) -> str:
    if status >= 0:
        return f"failed (exit status {status})"
    names = {known.value: known.name for known in signal.Signals}
    return f"crashed ({names.get(-status, f'signal {-status}')})"


def kill_tree(process: subprocess.Popen[str] | subprocess.Popen[bytes]) -> None:
    """End a process and whatever it started, such as the compiler under a wrapper script."""
    import psutil  # Workers import this module in environments that lack it.

    with suppress(psutil.NoSuchProcess):
        parent = psutil.Process(process.pid)
        for member in [parent, *parent.children(recursive=True)]:
            with suppress(psutil.NoSuchProcess):
                member.kill()
    process.wait()


def run(
    command: Sequence[str | os.PathLike[str]],
    stdin: str = "",
    cwd: str | os.PathLike[str] | None = None,
    variables: Mapping[str, str] | None = None,
    seconds: float | None = None,
) -> Finished:
    limit = seconds or time_limit()
    pipe = subprocess.PIPE
    try:
        process = subprocess.Popen(
            command,
            stdin=pipe,
            stdout=pipe,
            stderr=pipe,
            cwd=cwd,
            env={**os.environ, **variables} if variables else None,
            encoding="utf-8",
            errors="replace",
        )
    except OSError as error:
        raise Error(f"cannot run {command[0]}: {error.strerror}") from error
    with process:
        try:
            stdout, stderr = process.communicate(stdin, timeout=limit)
        except subprocess.TimeoutExpired:
            return Finished("", "", f"timed out after {limit:g} s", "time-out")
        finally:
            if process.poll() is None:
                kill_tree(process)
    return Finished.of(process.returncode, stdout, stderr)


@contextmanager
def interrupts_deferred() -> Iterator[None]:
    """Ctrl-C takes effect when the block ends. It reaches only the main thread."""
    handler, caught = signal.getsignal(signal.SIGINT), list[tuple[int, FrameType | None]]()
    if not callable(handler) or threading.current_thread() is not threading.main_thread():
        yield
        return
    signal.signal(signal.SIGINT, lambda number, frame: caught.append((number, frame)))
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, handler)
        if caught:
            handler(*caught[0])


def physical_memory() -> int:
    """This machine's, in bytes."""
    return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")


class Renewable(Protocol):
    """A forked child has its parent's memory, but none of its other threads."""

    def renew_after_fork(self) -> None:
        """Replace each lock, which a thread of the parent may hold forever."""


_renewables: weakref.WeakSet[Renewable] = weakref.WeakSet()


def renew_in_forks(item: Renewable) -> None:
    _renewables.add(item)


def _renew_all() -> None:
    for item in list(_renewables):
        item.renew_after_fork()


os.register_at_fork(after_in_child=_renew_all)
