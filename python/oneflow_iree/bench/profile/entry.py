"""`profile`, the context manager."""

from __future__ import annotations

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field

from oneflow_iree.bench.profile.calls import CallProfile, profile_call
from oneflow_iree.bench.profile.showing import call_text, chrome_trace, phases_text
from oneflow_iree.compiler.specialization import Specialization, watching_calls
from oneflow_iree.ir.types import Array, TensorType
from oneflow_iree.support import progress
from oneflow_iree.support.errors import Error
from oneflow_iree.support.files import PathName, write_bytes


@dataclass
class Profile:
    """It is empty until its `with` block ends."""

    phases: list[progress.TimedStep] = field(default_factory=list)
    """The steps of whatever was compiled or loaded in the block."""
    calls: list[CallProfile] = field(default_factory=list)
    """One for each compiled model and input shapes that the block called."""

    def table(self, top: int = 20) -> str:
        blocks = [phases_text(self.phases)] if self.phases else []
        blocks += [call_text(call, top) for call in self.calls]
        return "\n\n".join(blocks) or "No model was compiled or called."

    def __str__(self) -> str:
        return self.table()

    def save_trace(self, path: PathName) -> None:
        """Write a Chrome trace, which Perfetto opens."""
        write_bytes(path, json.dumps(chrome_trace(self.phases, self.calls)).encode())

    def to_json(self) -> dict[str, object]:
        fields = ("inputs", "seconds", "between_seconds", "unprofiled_seconds")
        calls = [
            {name: getattr(call, name) for name in fields} | {"rows": list(map(asdict, call.rows))}
            for call in self.calls
        ]
        return {"phases": list(map(asdict, self.phases)), "calls": calls}


@contextmanager
def profile(*, repeats: int = 9) -> Iterator[Profile]:
    """Profile what this thread compiles and calls in the block.

    When the block ends, the first call of each model and input shapes is made again, `repeats`
    times under IREE's profiler and as often without it.
    """
    if not isinstance(repeats, int) or repeats < 1:
        raise Error(f"repeats must be a whole number from 1 up, not {repeats!r}")
    made: dict[tuple[Specialization, tuple[TensorType, ...]], list[Array]] = {}

    def keep(variant: Specialization, inputs: Sequence[Array]) -> None:
        if (key := (variant, tuple(map(TensorType.of, inputs)))) not in made:
            made[key] = [array.copy() for array in inputs]

    result = Profile()
    with progress.timed() as steps, watching_calls(keep):
        yield result
    result.phases += sorted(steps, key=lambda step: step.start)
    result.calls += [profile_call(variant, x, repeats) for (variant, _), x in made.items()]
