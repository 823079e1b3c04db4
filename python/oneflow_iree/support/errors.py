"""The errors that this package raises, and the places in a user's program that they point at."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

FailureKind = Literal["parse", "compile", "crash", "time-out", "run", "wrong value"]
"""The ways in which a toolchain can fail on a valid program."""


@dataclass(frozen=True)
class Source:
    """Where an op came from: a line of a file, and the path of the module that ran it."""

    file: str = ""
    line: int = 0
    module_path: str = ""


@dataclass(frozen=True)
class Diagnostic:
    """One cause of an error."""

    message: str
    source: Source = Source()

    def __str__(self) -> str:
        place = f"{self.source.file}:{self.source.line}: " if self.source.file else ""
        module = f" (in module '{self.source.module_path}')" if self.source.module_path else ""
        return f"{place}{self.message}{module}"


class Error(Exception):
    """A refusal. Its text names each cause and, where there is one, the user's line."""

    def __init__(self, cause: str | Iterable[Diagnostic], source: Source | None = None) -> None:
        if isinstance(cause, str):
            cause = [Diagnostic(cause, source or Source())]
        self.diagnostics = tuple(cause)
        super().__init__(self.diagnostics)

    def __str__(self) -> str:
        return "\n".join(map(str, self.diagnostics))


class MissingFrameworkError(Error):
    """OneFlow or flowvision cannot be imported. A command then goes where they can."""

    @property
    def reason(self) -> str:
        return self.diagnostics[0].message.partition("; ")[0]


class CompilerError(Error):
    """The toolchain crashed, hung or rejected our IR. The text says where the reproducer is."""

    kind: FailureKind = "compile"
    function: str | None = None
    """The first one of which the compiler's log shows a dispatch."""


class ExecutionError(Error):
    """A compiled module failed while it ran."""

    kind: FailureKind = "run"


class InputError(ExecutionError):
    """One of the module's own checks refused its inputs: an index out of range, for instance."""


class SizeError(Error):
    """A call's dynamic sizes contradict each other, or break a condition of the program."""


class DeviceError(Error):
    """A device is absent, out of reach, busy for too long, or has another release's runtime."""
