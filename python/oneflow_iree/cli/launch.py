"""The entry points: a command runs in a child process, and in a Python that has what it needs.

The parent turns a crash of native code into a message. It imports nothing slow, passes Ctrl-C on,
and ends whatever the child leaves running.
"""

from __future__ import annotations

import ctypes
import faulthandler
import os
import re
import signal
import sys
import tempfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import IO, NoReturn

from oneflow_iree.cli import main, translate
from oneflow_iree.cli.reporting import (
    BAD_INPUT,
    STOP_WORDS,
    announce,
    exit_status,
    is_installed_code,
    prepare_streams,
    print_diagnostics,
    shown_step,
)
from oneflow_iree.support import progress
from oneflow_iree.support.errors import Diagnostic, MissingFrameworkError, Source

_SERVERS = ("tracker", "worker")
"""They run no model in their own process, and handle signals themselves."""
_NEEDS_FRAMEWORK = os.EX_TEMPFAIL

_SET_PARENT_DEATH_SIGNAL, _SET_CHILD_SUBREAPER = 1, 36
_SECONDS_TO_UNWIND = 10
"""Python handles no signal during a call of native code, so after this the child is killed."""

_FRAME = re.compile(r'^  File "(.*)", line (\d+) in ', re.MULTILINE)


def oneflow_iree() -> int:
    prepare_streams()
    arguments = main.parse()
    if arguments.command in _SERVERS:
        return exit_status(lambda: main.run(arguments))
    return _launch(lambda: main.run(arguments), oneflow_iree)


def oneflow_translate() -> int:
    prepare_streams()
    arguments = translate.parse()
    return _launch(lambda: translate.run(arguments), oneflow_translate)


def _launch(command: Callable[[], int], entry_point: Callable[[], int]) -> int:
    status = _supervised(lambda: exit_status(lambda: _or_install_framework(command)))
    return exit_status(lambda: _start_over(entry_point)) if status == _NEEDS_FRAMEWORK else status


def _or_install_framework(command: Callable[[], int]) -> int:
    try:
        return command()
    except MissingFrameworkError as error:
        from oneflow_iree.support.environments import capture_environment

        environment = capture_environment()
        if environment is None or environment.is_current:
            raise
        announce(f"note: {error.reason}, so this runs in {environment.folder}")
        if not environment.is_installed:
            announce("note: setting that up downloads about 2 GB, once, and takes 5 GB of disk")
        with progress.reported_to(shown_step):
            environment.install()
        return _NEEDS_FRAMEWORK


def _start_over(entry_point: Callable[[], int]) -> NoReturn:
    from oneflow_iree.support.environments import capture_environment

    environment = capture_environment()
    assert environment is not None
    with progress.reported_to(shown_step):
        variables = environment.variables()
    # `-c` puts the current folder on the path, where a checkout of OneFlow could pass for it.
    name = entry_point.__name__
    code = f"import sys; del sys.path[0]; from {__name__} import {name}; sys.exit({name}())"
    python = str(environment.python)
    os.execve(python, [python, "-c", code, *sys.argv[1:]], variables)


def _supervised(command: Callable[[], int]) -> int:
    if sys.platform != "linux":
        return command()
    heeded = {x for x in STOP_WORDS if signal.getsignal(x) != signal.SIG_IGN}
    heeded |= {signal.SIGCHLD, signal.SIGALRM}
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    usual_mask, parent = signal.pthread_sigmask(signal.SIG_BLOCK, heeded), os.getpid()
    _set_process_option(_SET_CHILD_SUBREAPER, 1)
    # A shell starts the `tee` of `2> >(tee log)` as a child of the command.
    stack, inherited = _scratch_file(), _own_children()
    if not (child := os.fork()):
        _set_process_option(_SET_PARENT_DEATH_SIGNAL, signal.SIGKILL)
        if os.getppid() != parent:
            os._exit(BAD_INPUT)
        signal.pthread_sigmask(signal.SIG_SETMASK, usual_mask)
        faulthandler.enable(stack)
        sys.exit(command())
    status, stop = _wait(child, heeded)
    if status < 0 or stop:
        _end_descendants(spared=inherited)
    else:  # Otherwise we are about to exit, and another Ctrl-C would only add a traceback.
        signal.pthread_sigmask(signal.SIG_SETMASK, usual_mask)
    if status >= 0:
        return status
    if stop:
        print(STOP_WORDS[stop], file=sys.stderr)
        return 128 + stop
    print_diagnostics([_crash(-status, stack)])
    return BAD_INPUT


def _set_process_option(option: int, value: int) -> None:
    ctypes.CDLL(None).prctl(option, *map(ctypes.c_ulong, (value, 0, 0, 0)))


def _wait(child: int, heeded: set[int]) -> tuple[int, int | None]:
    """The child's exit status, and the signal that asked it to stop, if one did."""
    stop = None
    while True:
        ended, status = os.waitpid(-1, os.WNOHANG)  # Orphans are ours to collect too.
        if ended == child:
            return os.waitstatus_to_exitcode(status), stop
        # Python's `sigtimedwait` gives a made-up signal if its time runs out during a Ctrl-Z.
        received = None if ended else signal.sigwait(heeded)
        if received == signal.SIGALRM:
            os.kill(child, signal.SIGKILL)
        elif received in STOP_WORDS and not stop:
            signal.alarm(_SECONDS_TO_UNWIND)
            os.kill(child, stop := received)


def _own_children() -> set[int]:
    with suppress(OSError):
        return set(map(int, Path(f"/proc/self/task/{os.getpid()}/children").read_text().split()))
    import psutil  # It takes longer, but needs no option of the kernel.

    return {child.pid for child in psutil.Process().children()}


def _end_descendants(spared: set[int]) -> None:
    import psutil

    # One that cleans up when its caller has gone, as a job's script does, gets the time for it.
    for ask in (psutil.Process.terminate, psutil.Process.kill):
        descendants = []
        for pid in _own_children() - spared:
            with suppress(psutil.Error):
                descendants += [child := psutil.Process(pid), *child.children(recursive=True)]
        for process in descendants:
            with suppress(psutil.Error):
                ask(process)
        psutil.wait_procs(descendants, timeout=2)


def _scratch_file() -> IO[bytes]:
    try:
        return tempfile.TemporaryFile(buffering=0)
    except OSError:  # A crash is then reported without its line.
        return Path(os.devnull).open("w+b", buffering=0)


def _crash(number: int, stack: IO[bytes]) -> Diagnostic:
    name = next((x.name for x in signal.Signals if x == number), f"signal {number}")
    if number == signal.SIGKILL:
        return Diagnostic(f"the process was killed ({name}), perhaps for lack of memory")
    stack.seek(0)
    # The main thread comes last. OneFlow's kernels run on threads of their own while it waits.
    main_thread = re.split(r"(?i)thread 0x", stack.read().decode(errors="replace"))[-1]
    frames = [Source(_unescaped(file), int(line)) for file, line in _FRAME.findall(main_thread)]
    message = (
        f"OneFlow, IREE or other native code ended the process ({name}); "
        "its own error message, if any, is above"
    )
    users = (frame for frame in frames if not is_installed_code(frame.file))
    return Diagnostic(message, next(users, Source()))


def _unescaped(text: str) -> str:
    return re.sub(r"\\(x\w{2}|u\w{4}|U\w{8})", lambda match: chr(int(match[1][1:], 16)), text)
