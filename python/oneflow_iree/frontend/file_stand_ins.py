"""For good, a written file's size is unknown, and made-up values spare the user's files."""

from __future__ import annotations

import builtins
import io
import os
import pathlib
import stat
import sys
from collections.abc import Callable
from functools import partial
from typing import Any

from oneflow_iree.frontend.libraries import is_for_the_program
from oneflow_iree.frontend.outside import OUTSIDE, Outside, path_of
from oneflow_iree.frontend.unknowns import Unknown, is_forced

_GROWING = ("st_size", "st_blocks", "st_mtime", "st_ctime")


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


def replace_file_functions(outside: Outside) -> None:
    scratch = outside.scratch - outside.read_back
    added = set(outside.created)

    def measure(function: Callable[..., Any], file: Any, /, *args: Any, **kwargs: Any) -> Any:
        status = function(file, *args, **kwargs)
        is_growing = is_for_the_program(sys._getframe()) and path_of(file) in outside.written
        if is_growing and path_of(file) in added:
            outside.note_read(path_of(file), sys._getframe())
        return _Status(status) if is_growing else status

    def alter(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        paths = {path_of(x) for x in args if type(x) is not int}
        if not is_forced() and paths.isdisjoint(outside.read_back):
            return function(*args, **kwargs)
        outside.written |= paths
        return None

    def open_file(file: Any, mode: str = "r", *args: Any, **kwargs: Any) -> Any:
        if set(mode) & set("wa+") and type(file) is not int and _is_file(file):
            path = path_of(file)
            if path in outside.read_back or (is_forced() and "w" in mode and path not in scratch):
                outside.written.add(path)
                if "w" not in mode:
                    outside.note_read(path, sys._getframe())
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
    if outside.measures or outside.adds_files:
        new |= {name: partial(measure, getattr(os, name)) for name in ("stat", "fstat")}
    vars(os).update(new)
    vars(builtins)["open"] = vars(io)["open"] = open_file
    if accessor := getattr(pathlib, "_normal_accessor", None):  # It has its own copies of them.
        vars(accessor).update(new, open=open_file)
