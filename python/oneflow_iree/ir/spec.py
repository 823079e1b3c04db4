"""What the op table says about one op, and how an op is checked against it."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from enum import Flag, auto
from typing import Any, TypeAlias, TypeVar

from oneflow_iree.ir.attributes import AttributeKind, Attributes, declared_kind
from oneflow_iree.support.errors import Error

T = TypeVar("T")
Check: TypeAlias = Callable[[Attributes, Collection[str]], "str | None"]
Implied: TypeAlias = Callable[..., Attributes]

SEGMENTS = "operand_segment_sizes"
"""The attribute that counts each operand's tensors, where their number alone does not."""

_BOOKKEEPING = frozenset(
    {
        *("op_name", "op_type_name", "output_lbns", "scope_symbol_id", "result_segment_sizes"),
        *("device_name", "device_tag", "hierarchy", "nd_sbp", "parallel", "pin_memory"),
    }
)


class Trait(Flag):
    """What holds for an op whatever its operands. Passes ask for these instead of for names."""

    NONE = 0
    ELEMENTWISE = auto()
    """It broadcasts its operands and maps their elements, so a transpose can move across it."""
    PREDICATE = auto()
    """It gives booleans."""
    FLOAT = auto()
    """It takes only floats, apart from operands that have a dtype of their own."""
    COMMUTATIVE = auto()
    """Its two operands may change places."""
    RESHAPE = auto()
    """It gives the elements of its one operand in the same order, under another shape."""
    SLICE = auto()
    """Each result is a part of its first operand, with the same axes."""
    VIEW = auto()
    """In eager, its result may share the memory of its first operand."""
    IN_PLACE = auto()
    """In eager, it writes to the memory of its first operand."""
    CONTRACTION = auto()
    """It sums products of its first two operands, as a matmul or a convolution does."""
    VARIABLE = auto()
    """It reads a tensor that outlives the call, by the name in `op_name`."""
    READS_IN_PLACE = auto()
    """It is a CPU kernel that only reads its weights, where they lie."""
    PER_SAMPLE = auto()
    """It is a CPU kernel that treats each index of the first axis alone. Between its first operand
    and its list of operands come weights; those of the list broadcast to the result."""
    MARKER = auto()
    """It is a note that a trace leaves among its ops. No graph that leaves the frontend has one."""
    OURS = auto()
    """It is not OneFlow's: a pass, a trace with dynamic sizes or a `.mlir` file has it."""


@dataclass(frozen=True)
class Port:
    """An operand or result. `name?` is optional, `name*` a list, and `name*?` may be empty.

    The operands of one of OneFlow's ops share a dtype, except for `name:int` and `name:any`.
    """

    name: str
    is_optional: bool
    is_list: bool
    dtype: str

    @classmethod
    def parse(cls, text: str) -> Port:
        name, _, dtype = text.partition(":")
        return cls(name.rstrip("?*"), "?" in name, "*" in name, dtype)

    def admits(self, count: int) -> bool:
        return count == 1 or (self.is_optional and count == 0) or (self.is_list and count > 0)


@dataclass(frozen=True)
class OpSpec:
    name: str
    signature: str
    operands: tuple[Port, ...]
    results: tuple[Port, ...]
    attributes: Mapping[str, AttributeKind]
    ignored: frozenset[str]
    traits: Trait
    check: Check | None
    regions: tuple[str, ...]
    implied: Implied

    def default_segments(self, count: int) -> tuple[int, ...]:
        """Share `count` operands out: spare ones go to the first ports that can take them."""
        spare = max(count - sum(not port.is_optional for port in self.operands), 0)
        segments = []
        for port in self.operands:
            extra = spare if port.is_list else min(spare, int(port.is_optional))
            segments.append(int(not port.is_optional) + extra)
            spare -= extra
        return tuple(segments)

    def group(self, operands: Sequence[T], segments: Sequence[int] | None) -> dict[str, list[T]]:
        """Give each port its operands."""
        segments = segments or self.default_segments(len(operands))
        segments = [*segments, *[0] * len(self.operands)][: len(self.operands)]
        if sum(segments) != len(operands) or not all(map(Port.admits, self.operands, segments)):
            raise Error(f"has {len(operands)} operands, but its signature is ({self.signature})")
        remaining = iter(operands)
        return {
            port.name: [next(remaining) for _ in range(count)]
            for port, count in zip(self.operands, segments, strict=True)
        }

    def arguments(self, groups: Iterable[list[T]]) -> list[T | list[T] | None]:
        """Grouped operands as a rule takes them: a list for a list, and None for an absent one."""
        ports = zip(self.operands, groups, strict=True)
        return [group if port.is_list else next(iter(group), None) for port, group in ports]

    def check_result_count(self, count: int) -> None:
        required = sum(not port.is_optional for port in self.results)
        unbounded = any(port.is_list for port in self.results)
        if count < required or (count > len(self.results) and not unbounded):
            raise Error(f"has {count} results, but its signature is ({self.signature})")

    def complete(self, given: Mapping[str, Any]) -> Attributes:
        """Check attributes, fill in the defaults, and drop what only OneFlow's runtime needs."""
        if unknown := given.keys() - self.attributes.keys() - self.ignored - _BOOKKEEPING:
            known = ", ".join(self.attributes) or "none"
            raise Error(f"has no attribute '{min(unknown)}' (it takes: {known})")
        return {name: kind.read(name, given) for name, kind in self.attributes.items()}


OPS: dict[str, OpSpec] = {}
REFUSED: dict[str, str] = {}
"""Why an op is out of scope, by its name."""


def define(
    names: str,
    signature: str,
    traits: Trait = Trait.NONE,
    /,
    *,
    ignored: str = "",
    regions: str = "",
    check: Check | None = None,
    implied: Implied = lambda *_: {},
    **attributes: object,
) -> None:
    """Add ops to the table, with OneFlow's own names and in its order of operands.

    An attribute is declared by its default value, or by its kind if it has none. `ignored` lists
    attributes that do not change the result. `check` sees the attributes and the names of the
    operands given, and returns why to refuse them. `regions` names the op's regions.
    `implied(attributes, *arrays)` gives the ignored attributes that OneFlow's own kernel reads.
    """
    operands, results = (tuple(map(Port.parse, side.split())) for side in signature.split("->"))
    kinds = {name: declared_kind(declaration) for name, declaration in attributes.items()}
    signature = re.sub(r":\w+", "", signature)
    skipped, bodies = frozenset(ignored.split()), tuple(regions.split())
    for name in names.split():
        assert name not in OPS, f"{name} is defined twice"
        OPS[name] = OpSpec(
            name, signature, operands, results, kinds, skipped, traits, check, bodies, implied
        )


def spec_of(name: str) -> OpSpec:
    assert OPS, "import oneflow_iree.ops first, which declares the ops"
    if name not in OPS:
        advice = "write it with other ops, or run it outside the compiled model"
        raise Error(f"is not supported: {REFUSED.get(name, advice)}")
    return OPS[name]


def refuse(names: str, reason: str) -> None:
    REFUSED.update(dict.fromkeys(names.split(), reason))
