"""Feeds a command and collects what it prints. Closing its input is the way to end it."""

from __future__ import annotations

import os
import selectors
import signal
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass

from oneflow_iree.support.errors import DeviceError

_SECONDS_BETWEEN_LOOKS = 0.1
_SECONDS_TO_CLEAR_UP = 5
_READ_BYTES = 1 << 20


@dataclass(frozen=True)
class Exchange:
    status: int | None
    """None if it ran out of time, or was cancelled."""
    stdout: bytes
    stderr: str


def exchange(
    command: Sequence[str],
    chunks: Iterable[bytes],
    seconds: float,
    is_cancelled: Callable[[], bool] = bool,
) -> Exchange:
    """The command's input stays open after `chunks`, for as long as we want it to run."""
    with tempfile.TemporaryFile() as log:
        try:
            child = subprocess.Popen(
                command,
                bufsize=0,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                start_new_session=True,
            )
        except OSError as error:
            raise DeviceError(f"cannot run {command[0]}: {error.strerror}") from error
        deadline = time.monotonic() + seconds
        try:
            printed = _pump(child, chunks, lambda: time.monotonic() > deadline or is_cancelled())
        finally:
            _end(child)
        log.seek(0)
        status = None if printed is None else child.returncode
        return Exchange(status, printed or b"", log.read().decode(errors="replace").strip())


def _pump(
    child: subprocess.Popen[bytes], chunks: Iterable[bytes], gives_up: Callable[[], bool]
) -> bytes | None:
    assert child.stdin is not None
    assert child.stdout is not None
    waiting, unsent, printed = filter(None, chunks), memoryview(b""), list[bytes]()
    os.set_blocking(child.stdin.fileno(), False)
    with selectors.DefaultSelector() as selector:
        selector.register(child.stdin, selectors.EVENT_WRITE)
        selector.register(child.stdout, selectors.EVENT_READ)
        while not gives_up():
            has_ended = child.poll() is not None
            ready = [key.fileobj for key, _ in selector.select(_SECONDS_BETWEEN_LOOKS)]
            if child.stdout in ready:
                printed.append(os.read(child.stdout.fileno(), _READ_BYTES))
            # Whatever it has left running may hold its output open.
            if printed[-1:] == [b""] or (has_ended and child.stdout not in ready):
                return b"".join(printed)
            if child.stdin in ready:
                try:
                    if not (unsent := unsent or memoryview(next(waiting, b""))):
                        selector.unregister(child.stdin)
                    unsent = unsent[os.write(child.stdin.fileno(), unsent) :]
                except BrokenPipeError:
                    waiting, unsent = filter(None, []), memoryview(b"")
    return None


def _end(child: subprocess.Popen[bytes]) -> None:
    for stream in filter(None, (child.stdin, child.stdout)):
        stream.close()
    try:
        child.wait(_SECONDS_TO_CLEAR_UP)
    except subprocess.TimeoutExpired:
        with suppress(ProcessLookupError):
            os.killpg(child.pid, signal.SIGKILL)
        child.wait()
