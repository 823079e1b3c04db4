"""Notes what a program reads from outside Python that its next call may find changed.

That is a file which it also writes, a device, a pipe, a socket or another process. A file that it
only reads is part of its snapshot.
"""

from __future__ import annotations

import builtins
import functools
import io
import itertools
import logging
import os
import pathlib
import stat
import sys
import threading
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from types import FrameType
from typing import Any

from oneflow_iree.frontend.sources import here, is_programs
from oneflow_iree.frontend.state.libraries import entry_to_library, is_for_the_program
from oneflow_iree.frontend.state.reach import Reach
from oneflow_iree.frontend.state.unknowns import Unknown, is_forced
from oneflow_iree.support.errors import Source

OUTSIDE = "reads what changes outside Python (a file that it writes, a device or another process)"

_STARTS = ("subprocess.Popen", "os.system", "os.posix_spawn", "os.spawn", "os.fork")
_ALTERS = ("os.remove", "os.rename", "os.truncate", "os.mkdir", "os.rmdir")
_LISTS = ("os.listdir", "os.scandir")
_EVENTS = frozenset({"open", "builtins.input", "sqlite3.connect", *_STARTS, *_ALTERS, *_LISTS})
_MEASURES = ("tell", "seek", "getsize", "getmtime", "getctime", "stat", "lstat", "fstat")

_listeners: dict[int, ExternalIO] = {}

_GROWING = ("st_size", "st_blocks", "st_mtime", "st_ctime")


@dataclass(frozen=True)
class Read:
    path: str | None
    """None for what is no file."""
    source: Source
    entry: FrameType | None


class ExternalIO:
    def __init__(self) -> None:
        self.reads: list[Read] = []
        self.written: set[str] = set()
        self.scratch: set[str] = set()
        """The files that this call has written from their start."""
        self.created: set[str] = set()
        self.read_back: set[str | None] = set()
        """The files in which the program keeps something from call to call, once they are known."""
        self.changing_reads = 0
        self.measures = False
        """Whether the program may ask how long or how old a file is."""
        self._starts_processes = False
        self._is_tainted = False

    @contextmanager
    def listening(self, reach: Reach) -> Iterator[None]:
        """For one call, in this thread."""
        _install()
        self.measures = not reach.attributes.isdisjoint(_MEASURES)
        self.written.update(_held_for_writing(reach))
        self.scratch, self._is_tainted = set(), False
        _listeners[threading.get_ident()] = self
        try:
            yield
        finally:
            del _listeners[threading.get_ident()]

    @property
    def adds_files(self) -> bool:
        """Whether it leaves new files, by which a later call could count."""
        return any(map(os.path.lexists, self.created))

    def changing(self) -> list[Read]:
        return [x for x in self.reads if self._changes(x.path)]

    def note_read(self, path: str | None, frame: FrameType) -> None:
        is_scratch = path in self.scratch and not self._is_tainted
        if path and _gives_an_unknown(frame):
            self.changing_reads += self._changes(path)
            self._is_tainted = True
        elif not is_scratch and threading.get_ident() in _listeners and is_for_the_program(frame):
            self.reads.append(Read(path, _programs_line(frame), entry_to_library(frame)))
            if self._changes(path):
                self.changing_reads += 1
                self._is_tainted = True

    def on_event(self, event: str, args: tuple[Any, ...], frame: FrameType) -> None:
        if event == "open":
            self._on_open(path_of(args[0]), args[2], frame)
        elif event in _ALTERS:
            self.written.update(map(path_of, args[: 1 + (event == "os.rename")]))
        elif event in _LISTS:
            self.note_read(path_of(args[0] or "."), frame)
        else:
            self._starts_processes |= event in _STARTS and is_for_the_program(frame)
            self.note_read(None, frame)

    def _on_open(self, path: str, flags: int, frame: FrameType) -> None:
        access = flags & os.O_ACCMODE
        if path == os.devnull or flags & os.O_DIRECTORY:
            return
        if access != os.O_RDONLY:
            if path in self.read_back:
                raise PermissionError(f"a made-up value must not reach {path}")
            self.written.add(path)
            if not os.path.lexists(path) and is_for_the_program(frame):
                self.created.add(path)
        if flags & (os.O_TRUNC | os.O_EXCL):
            self.scratch.add(path)
        elif access != os.O_WRONLY or (flags & os.O_APPEND and self.measures):
            self.note_read(path, frame)

    def _changes(self, path: str | None) -> bool:
        if path is None or path in self.written or self._starts_processes:
            return True
        if path.startswith(("/proc/", "/sys/")):
            return True
        if os.path.isdir(path):
            return any(os.path.dirname(x) == path for x in self.written)
        return os.path.exists(path) and not os.path.isfile(path)


def path_of(file: Any) -> str:
    return os.path.realpath(f"/proc/self/fd/{file}" if type(file) is int else os.fsdecode(file))


def noting_reads(external: ExternalIO, function: Callable[..., Any]) -> Callable[..., Any]:
    """For a function that reads, and has no audit event."""

    @functools.wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        external.note_read(None, sys._getframe(1))
        return function(*args, **kwargs)

    return call


def _gives_an_unknown(frame: FrameType) -> bool:
    frames = (x for x, _ in traceback.walk_stack(frame))
    inner = itertools.takewhile(lambda x: not is_programs(x.f_globals), frames)
    return any(x.f_code is Unknown.__call__.__code__ for x in inner)


def _programs_line(frame: FrameType) -> Source:
    own = ((x, line) for x, line in traceback.walk_stack(frame) if is_programs(x.f_globals))
    return next((Source(x.f_code.co_filename, line) for x, line in own), None) or here()


def _held_for_writing(reach: Reach) -> Iterator[str]:
    for _, stream in reach.streams:
        with suppress(AttributeError, ValueError, TypeError):  # It is closed, or has no name.
            if isinstance(stream, io.IOBase) and stream.writable():
                yield path_of(stream.name)  # type: ignore[attr-defined]
    for reference in list(logging._handlerList):  # type: ignore[attr-defined]
        if isinstance(handler := reference(), logging.FileHandler):
            yield path_of(handler.baseFilename)


@functools.cache
def _install() -> None:
    """Python cannot remove such a hook. It does nothing while nobody listens."""

    def hook(event: str, args: tuple[Any, ...]) -> None:
        if event in _EVENTS and (listener := _listeners.get(threading.get_ident())):
            with suppress(TypeError, ValueError):  # The call itself will reject that path.
                listener.on_event(event, args, sys._getframe(1))

    sys.addaudithook(hook)


class _Status:
    def __init__(self, status: os.stat_result) -> None:
        self._status = status

    def __getattr__(self, name: str) -> Any:
        value = getattr(self._status, name)
        return Unknown(value, OUTSIDE) if name.startswith(_GROWING) else value

    def __getitem__(self, index: Any) -> Unknown:
        return Unknown(self._status[index], OUTSIDE)


def _is_file(path: Any) -> bool:
    """It does not count as the program's own question."""
    return os.access(path, os.F_OK) and stat.S_ISREG(os.lstat(path_of(path)).st_mode)


def replace_file_functions(external: ExternalIO) -> None:
    """For good, a written file's size is unknown, and made-up values spare the user's files."""
    scratch = external.scratch - external.read_back
    added = set(external.created)

    def measure(function: Callable[..., Any], file: Any, /, *args: Any, **kwargs: Any) -> Any:
        status = function(file, *args, **kwargs)
        is_growing = is_for_the_program(sys._getframe()) and path_of(file) in external.written
        if is_growing and path_of(file) in added:
            external.note_read(path_of(file), sys._getframe())
        return _Status(status) if is_growing else status

    def alter(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        paths = {path_of(x) for x in args if type(x) is not int}
        if not is_forced() and paths.isdisjoint(external.read_back):
            return function(*args, **kwargs)
        external.written |= paths
        return None

    def open_file(file: Any, mode: str = "r", *args: Any, **kwargs: Any) -> Any:
        if set(mode) & set("wa+") and type(file) is not int and _is_file(file):
            path = path_of(file)
            if path in external.read_back or (is_forced() and "w" in mode and path not in scratch):
                external.written.add(path)
                if "w" not in mode:
                    external.note_read(path, sys._getframe())
                file = os.memfd_create("copy")
                if "r" in mode:
                    with original(path, "rb") as real:
                        os.pwrite(file, real.read(), 0)
        return original(file, mode, *args, **kwargs)

    original = io.open
    new: dict[str, Any] = {
        name: partial(alter, getattr(os, name))
        for name in ("remove", "unlink", "rename", "replace", "rmdir", "truncate")
    }
    if external.measures or external.adds_files:
        new |= {name: partial(measure, getattr(os, name)) for name in ("stat", "fstat")}
    vars(os).update(new)
    vars(builtins)["open"] = vars(io)["open"] = open_file
    if accessor := getattr(pathlib, "_normal_accessor", None):  # It has its own copies of them.
        vars(accessor).update(new, open=open_file)
