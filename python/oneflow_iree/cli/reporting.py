"""What a command prints: its result on stdout, its steps and errors on stderr; and its status."""

from __future__ import annotations

import ctypes
import io
import json
import math
import os
import signal
import sys
import threading
import time
import traceback
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, nullcontext, redirect_stdout
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from oneflow_iree.support import progress
from oneflow_iree.support.errors import Diagnostic, Error, Source
from oneflow_iree.support.files import is_library_code

PASSED = 0
CHECK_FAILED = 1
BAD_INPUT = 2
# Python's own status for an uncaught exception is 1, which would read as a failed check.
OUR_FAULT = os.EX_SOFTWARE

STOP_WORDS: dict[int, str] = {signal.SIGINT: "interrupted", signal.SIGTERM: "terminated"}

_STDOUT, _STDERR = 1, 2
_SECONDS_OF_ONE_SIGNAL = 2

_TICK_SECONDS = 0.2
_CLEAR_LINE = "\r\x1b[K"

# Steps nest, and only the innermost one ticks.
_clocks: list[threading.Event] = []

_STREAMS = ("stdin", "stdout", "stderr")


@dataclass(frozen=True)
class Result:
    """What a command found, as text and as the fields of `--json`."""

    text: str
    fields: Mapping[str, object] = field(default_factory=dict)
    ok: bool = True


def exit_status(command: Callable[[], int]) -> int:
    """Run `command`, and turn whatever stops it into a message and an exit status."""
    try:
        with _unwinding_on_signals():
            status = command()
        sys.stdout.flush()
    except Error as error:
        print_diagnostics(error.diagnostics)
        return BAD_INPUT
    except KeyboardInterrupt as stop:
        number: int = stop.args[0] if isinstance(stop, _Stopped) else signal.SIGINT
        print(STOP_WORDS[number], file=sys.stderr)
        return 128 + number
    except BrokenPipeError:
        _discard(_STDOUT, _STDERR)
        return 128 + signal.SIGPIPE
    except (OSError, MemoryError) as error:
        _discard(_STDOUT)
        print(f"error: {str(error) or 'out of memory'}", file=sys.stderr)
        return BAD_INPUT
    except Exception:
        traceback.print_exc()
        print("error: this is a bug in oneflow-iree; please report it", file=sys.stderr)
        return OUR_FAULT
    return status


class _Stopped(KeyboardInterrupt):
    """Whatever cleans up after Ctrl-C does so after SIGTERM too."""


@contextmanager
def _unwinding_on_signals() -> Iterator[None]:
    last = -math.inf

    def stop(number: int, _: object) -> None:
        nonlocal last
        # A signal to the process group comes twice, and the second would cut the cleaning short.
        if time.monotonic() - last > _SECONDS_OF_ONE_SIGNAL:
            last = time.monotonic()
            raise _Stopped(number)

    heeded = (x for x in STOP_WORDS if signal.getsignal(x) != signal.SIG_IGN)
    earlier = {number: signal.signal(number, stop) for number in heeded}
    try:
        yield
    finally:
        if last == -math.inf:  # After a signal, keep our handler for its second copy.
            for number, handler in earlier.items():
                # None stands for a handler that Python did not install.
                signal.signal(number, signal.SIG_DFL if handler is None else handler)


def report(command: Callable[[], Result], *, as_json: bool = False) -> int:
    """Run `command`, showing its progress on stderr. Only its result goes to stdout."""
    with _stdout_sent_to_stderr(), progress.reported_to(shown_step):
        try:
            result = command()
        except SystemExit as ending:  # Its exit status would be mistaken for ours.
            message = f"the program called sys.exit({ending.code!r})"
            raise Error(message, _users_line(ending)) from None
    if as_json:
        # JSON has no NaN or infinity, so they become null.
        fields = json.loads(json.dumps(result.fields), parse_constant=lambda _: None)
        print(json.dumps({**fields, "ok": result.ok}, indent=2))
    elif result.text:
        print(result.text.rstrip("\n"))
    return PASSED if result.ok else CHECK_FAILED


def _users_line(error: BaseException) -> Source:
    frames = reversed(traceback.extract_tb(error.__traceback__))
    users = (x for x in frames if not is_installed_code(x.filename))
    return next((Source(x.filename, x.lineno or 0) for x in users), Source())


def is_installed_code(file: str) -> bool:
    is_pythons = file.startswith("<") or Path(file).is_relative_to(Path(os.__file__).parent)
    return is_pythons or file == sys.argv[0] or is_library_code(file)


def announce(line: str) -> None:
    print(line, file=sys.stderr, flush=True)


def print_diagnostics(diagnostics: Iterable[Diagnostic]) -> None:
    for diagnostic in diagnostics:
        print(_as_compilers_print(diagnostic), file=sys.stderr)


def _as_compilers_print(diagnostic: Diagnostic) -> str:
    source = diagnostic.source
    line = f":{source.line}" if source.line else ""
    place = f"{source.file}{line}: " if source.file else ""
    return f"{place}error: {Diagnostic(diagnostic.message, Source(module_path=source.module_path))}"


@contextmanager
def _stdout_sent_to_stderr() -> Iterator[None]:
    """Keep whatever a model prints, from Python or from C, out of the result."""
    stdout = sys.stdout
    stdout.flush()
    saved = os.dup(_STDOUT)
    os.dup2(_STDERR, _STDOUT)
    try:
        with redirect_stdout(sys.stderr):
            yield
    finally:
        stdout.flush()
        ctypes.CDLL(None).fflush(None)
        os.dup2(saved, _STDOUT)
        os.close(saved)


def _discard(*descriptors: int) -> None:
    """Python flushes its streams at exit, and would meet the same error again."""
    nowhere = os.open(os.devnull, os.O_WRONLY)
    for descriptor in descriptors:
        os.dup2(nowhere, descriptor)
    os.close(nowhere)


@contextmanager
def shown_step(description: str) -> Iterator[None]:
    """A running clock on a terminal, then a line for the step unless it failed."""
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


class _Log(io.FileIO):
    """A stderr that ignores a full disk, so that the result and the exit status survive it."""

    def write(self, content: Any, /) -> int:
        try:
            return super().write(content)
        except BrokenPipeError:
            raise
        except OSError:
            return len(content)


def prepare_streams() -> None:
    """Make the standard streams safe to print to, whatever a command was started with."""
    for descriptor, name in enumerate(_STREAMS):
        if getattr(sys, name) is None:
            # The next file to be opened would take the place of a closed stream.
            os.dup2(os.open(os.devnull, os.O_RDWR), descriptor)
            os.set_inheritable(descriptor, True)
            file = io.FileIO(descriptor, "r+", closefd=False)
            setattr(sys, name, io.TextIOWrapper(file, "utf-8", "backslashreplace"))
    if isinstance(sys.stdout, io.TextIOWrapper) and sys.stdout.errors == "strict":
        sys.stdout.reconfigure(errors="backslashreplace")  # A path may be in another encoding.
    if (usual := sys.__stderr__) is not None and sys.stderr is usual:
        log = _Log(usual.fileno(), "w", closefd=False)
        sys.stderr = io.TextIOWrapper(log, usual.encoding, usual.errors, write_through=True)
