"""Shows steps on stderr: a line for each when it ends, and a running clock on a terminal."""

from __future__ import annotations

import os
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext

_TICK_SECONDS = 0.2
_CLEAR_LINE = "\r\x1b[K"

# Steps nest, and only the innermost one ticks.
_clocks: list[threading.Event] = []


@contextmanager
def shown_step(description: str) -> Iterator[None]:
    """A listener for `progress.reported_to`. A step that fails leaves no line."""
    start = time.monotonic()
    can_redraw = sys.stderr.isatty() and os.environ.get("TERM") != "dumb"
    with _ticking(description, start) if can_redraw else nullcontext():
        yield
    print(_line(description, start), file=sys.stderr, flush=True)


@contextmanager
def _ticking(description: str, start: float) -> Iterator[None]:
    # Our own descriptor, since stderr is diverted while OneFlow starts up.
    terminal = os.dup(sys.stderr.fileno())
    stopped = threading.Event()

    def draw() -> None:
        # A line that wrapped could not be cleared.
        width = os.get_terminal_size(terminal).columns or 80
        os.write(terminal, (_CLEAR_LINE + _line(description, start)[: width - 1]).encode())

    def tick() -> None:
        while not stopped.wait(_TICK_SECONDS):
            if _clocks[-1] is stopped:
                draw()

    clock = threading.Thread(target=tick, daemon=True)
    draw()
    _clocks.append(stopped)
    clock.start()
    try:
        yield
    finally:
        stopped.set()
        clock.join()
        _clocks.pop()
        os.write(terminal, _CLEAR_LINE.encode())
        os.close(terminal)


def _line(description: str, start: float) -> str:
    return f"{description} ... {time.monotonic() - start:.1f} s"
