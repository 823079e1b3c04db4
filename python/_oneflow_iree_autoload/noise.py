"""Keeps the harmless lines that OneFlow prints as it starts off stderr, and only those.

OneFlow has no switch for them: one is written straight to std::cerr, and the log level that hides
the others would hide real errors too. The filter is a process of its own, this file run as a
script, so that OneFlow's last words still get out when it aborts.
"""

from __future__ import annotations

import os
import re
import subprocess
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

_STDERR = 2
_DRAIN_SECONDS = 5

_NOISE = re.compile(
    rb"libibverbs not available, ibv_fork_init skipped"
    rb"|[WE][\d :.]+cuda_device_\w+\.cpp:\d+\] (Failed to get cuda runtime version: )?"
    rb"(CUDA driver version is insufficient for CUDA runtime version"
    rb"|no CUDA-capable device is detected)"
)


@contextmanager
def noise_filtered() -> Iterator[None]:
    """Filter all that the process writes to stderr, from C++ too, inside a `with`."""
    with ExitStack() as undo:
        # With no stderr, or no way to start a process, noise is better than a failed import.
        with suppress(OSError):
            if sys.executable and sys.__stderr__:
                _redirect_to_filter(undo)
        yield


def _redirect_to_filter(undo: ExitStack) -> None:
    original = os.dup(_STDERR)
    undo.callback(os.close, original)
    line_filter = subprocess.Popen(
        [sys.executable, "-I", "-S", __file__],
        stdin=subprocess.PIPE,
        stdout=original,
        start_new_session=True,  # Ctrl-C must not end it before it has drained.
    )
    undo.callback(_drain, line_filter)
    assert line_filter.stdin is not None
    with line_filter.stdin as pipe:
        undo.callback(os.dup2, original, _STDERR)
        os.dup2(pipe.fileno(), _STDERR)


def _drain(line_filter: subprocess.Popen[bytes]) -> None:
    # A child that another thread started meanwhile holds the pipe open, and still needs it.
    with suppress(subprocess.TimeoutExpired):
        line_filter.wait(_DRAIN_SECONDS)


def _copy_all_but_noise() -> None:
    for line in sys.stdin.buffer:
        if not _NOISE.fullmatch(line.rstrip()):
            sys.stdout.buffer.write(line)
            sys.stdout.buffer.flush()


if __name__ == "__main__":
    _copy_all_but_noise()
