"""How a command ends: its result on stdout, its errors on stderr, and its exit status."""

from __future__ import annotations

import ctypes
import json
import math
import os
import signal
import sys
import time
import traceback
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, redirect_stdout
from dataclasses import dataclass, field
from pathlib import Path

from oneflow_iree.cli.step_display import shown_step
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
        if last == -math.inf:  # After a signal, its echo may be still to come.
            for number, handler in earlier.items():
                # None stands for a handler that Python did not install.
                signal.signal(number, signal.SIG_DFL if handler is None else handler)


def report(command: Callable[[], Result], *, as_json: bool = False) -> int:
    """Run `command` with its steps on show, and print its result and nothing else to stdout."""
    with _stdout_sent_to_stderr(), progress.reported_to(shown_step):
        try:
            result = command()
        except SystemExit as ending:  # Its status would pass for our verdict.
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
