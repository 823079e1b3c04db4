"""Makes the standard streams safe to print to, whatever a command was started with."""

from __future__ import annotations

import io
import os
import sys
from typing import Any

_NAMES = ("stdin", "stdout", "stderr")


class _Log(io.FileIO):
    """A full disk under the log must cost neither the result nor the exit status."""

    def write(self, content: Any, /) -> int:
        try:
            return super().write(content)
        except BrokenPipeError:
            raise
        except OSError:
            return len(content)


def prepare_streams() -> None:
    for descriptor, name in enumerate(_NAMES):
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
