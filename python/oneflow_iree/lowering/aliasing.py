"""Which memory a compiled function may write to: that of its inputs, its weights and its state."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterator

from oneflow_iree.ir import Op, Region, Trait, Value
from oneflow_iree.ir.conventions import CallingConvention, Window
from oneflow_iree.ir.graph import names_in, state_of

OVERWRITE = "overwrite_state"
"""This kernel's results take the memory of its first operands."""

_BROADCASTS = ("add", "sub", "mul", "div")
_READERS = (
    *("matmul", "conv", "normalization", "layer_normalization", "bias_gelu", "gather", "embedding"),
    *("attention", "attention_scores", "attention_context"),
)


def is_only_read(x: Value, but_for: Op | None = None) -> bool:
    """Whether IREE cannot write to it. It may scatter in place, even past an op like `* 1`."""

    def only_reads(op: Op) -> bool:
        if op.has(Trait.RESHAPE) or op.has(Trait.SLICE) or op.name in ("transpose", "cast"):
            return all(map(is_only_read, op.results))
        if op.name == OVERWRITE:
            return x not in op.named_operands["states"]
        if op.regions:
            pairs = (zip(r.inputs[::-1], op.operands[::-1], strict=False) for r in op.regions)
            return all(is_only_read(inner) for each in pairs for inner, outer in each if outer is x)
        is_kernel = op.has(Trait.READS_IN_PLACE) or op.has(Trait.PER_SAMPLE)
        is_converted = op.results and all(y.type.dtype != x.type.dtype for y in op.results)
        return (
            is_kernel
            or op.name in _READERS
            or (op.name in _BROADCASTS and op.result.type != x.type)
            or bool(is_converted and not op.name.startswith("cast"))
        )

    return all(user is not None and (user is but_for or only_reads(user)) for user in x.users)


def convention_of(entry: Region, prefix: str, may_update_in_place: bool) -> CallingConvention:
    """`prefix` goes in front of the names of its state."""
    reads, updates = state_of(entry)
    names = names_in(entry.input_types)
    windows = {x.attributes["op_name"]: _windows_written(x, reads, names) for x in updates}
    return CallingConvention(
        entry.input_types,
        entry.output_types,
        frozenset(index for index, x in enumerate(entry.inputs) if is_only_read(x)),
        [prefix + op.attributes["op_name"] for op in reads],
        {prefix + op.attributes["op_name"]: op.operands[0].type for op in updates},
        {prefix + name: x for name, x in windows.items() if x and may_update_in_place},
        frozenset(prefix + name for name in _overwritten(entry)),
    )


def readers_of(x: Value) -> Iterator[Op]:
    """Its users, and those of its views."""
    for op in filter(None, x.users):
        yield op
        if op.has(Trait.RESHAPE) or op.has(Trait.SLICE) or op.name == "transpose":
            yield from (reader for view in op.results for reader in readers_of(view))


def _overwritten(entry: Region) -> Iterator[str]:
    """The state that a kernel overwrites with its last value."""
    reads, updates = state_of(entry)
    counts = Counter(op.attributes["op_name"] for op in reads)
    for update in updates:
        name, new = update.attributes["op_name"], update.operands[0]
        if not (write := new.produced_by(OVERWRITE)) or counts[name] != 1:
            continue
        old = write.operands[write.results.index(new)]
        read = old.produced_by("state")
        writes = [
            x for x in old.users if x and x.name == OVERWRITE and old in x.named_operands["states"]
        ]
        is_own = read and read.attributes["op_name"] == name and len(set(writes)) == 1
        if is_own and is_only_read(new, but_for=update):
            yield name


def _windows_written(update: Op, reads: Collection[Op], known: frozenset[str]) -> list[Window]:
    """None unless the new value is the old one with some slices set, and nothing reads the old.

    IREE does not know that the two share their memory, so it would not order a read and a write.
    """
    name, value = update.attributes["op_name"], update.operands[0]
    if not is_only_read(value, but_for=update):
        return []
    windows: list[Window] = []
    while write := value.produced_by("slice_update", "state_slice_update"):
        value, part = write.operands
        starts, steps = write.attributes["start"], write.attributes["step"]
        is_plain = write.size_names <= known and not any(type(x) is int and x < 0 for x in starts)
        if not is_plain or part.type == value.type or not value.has_one_use:
            return []
        axes = zip(starts, part.type.sizes, steps, strict=True)
        windows.append(tuple((start, start + size * step, step) for start, size, step in axes))
    own = [op for op in reads if op.attributes["op_name"] == name]
    return windows if own == [value.producer] else []
