"""Refuses in-place writes that a trace would lose.

In a trace, a view is a copy, so a write reaches only the tensor that it was made through.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field

from oneflow_iree.dialect.records import Listing, OpRecord
from oneflow_iree.errors import Error

_MAY_GIVE_A_VIEW = frozenset(
    {
        *("reshape", "reshape_like", "expand_dims", "squeeze", "transpose", "expand"),
        *("slice", "narrow", "as_strided", "diagonal", "unfold_tensor"),
    }
)


@dataclass
class _Memory:
    """The memory that a tensor and its views share in eager execution."""

    owner: str | None = None
    """What to call it if it outlives the call."""
    writes: list[OpRecord] = field(default_factory=list)


def check_writes(listing: Listing, overwritten: Mapping[str, str]) -> None:
    """`overwritten` gives, for the result of each in-place op, the value that it replaces."""
    # Each value's memory, and how many writes to that memory the value has seen.
    state = {name: (_Memory("an input"), 0) for name in listing.inputs}

    def check_read(name: str) -> None:
        memory, seen = state[name]
        if seen < len(memory.writes):
            raise Error(
                "this in-place write changes a tensor that is later read through another view, "
                "which OneFlow's trace loses; write the result out of place, or clone() first",
                memory.writes[seen].source,
            )

    for op in listing.ops:
        for name in op.operands:
            check_read(name)
        state.update((name, (_Memory(_owner(op)), 0)) for name in op.results)
        if op.results and op.results[0] in overwritten:
            memory = state[overwritten[op.results[0]]][0]
            if memory.owner:
                raise Error(
                    f"this in-place write changes {memory.owner}, which a compiled model cannot "
                    "do; write the result out of place, or clone() first",
                    op.source,
                )
            memory.writes.append(op)
            state[op.results[0]] = (memory, len(memory.writes))
        elif op.name in _MAY_GIVE_A_VIEW:
            state[op.results[0]] = state[op.operands[0]]
    for name in listing.outputs:
        check_read(name)


def _owner(op: OpRecord) -> str | None:
    return f"the tensor '{op.attributes['op_name']}'" if op.name == "variable" else None
