"""Values, ops and regions, and the builder that makes them."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeAlias

from oneflow_iree.ir.attributes import Attributes, attribute_items
from oneflow_iree.ir.sizes import SymExpr
from oneflow_iree.ir.spec import OPS, OpSpec, Trait, spec_of
from oneflow_iree.ir.type_rules import Inferred, ShapeError, infer
from oneflow_iree.ir.types import DYNAMIC, TensorType
from oneflow_iree.support.errors import Error, Source

Operands: TypeAlias = "Sequence[Value] | Mapping[str, Sequence[Value]]"
"""In order, or by the names in the op's signature where that leaves an optional one out."""


class Value:
    """A result of an op, or an input of a region."""

    def __init__(self, tensor_type: TensorType, producer: Op | None = None) -> None:
        self.type, self.producer = tensor_type, producer
        self._uses: dict[tuple[Op | Region, int], None] = {}

    def produced_by(self, *kinds: str | Trait) -> Op | None:
        """Its producer, if that has one of these names or traits."""
        op = self.producer
        fits = op and any(op.name == x if isinstance(x, str) else op.has(x) for x in kinds)
        return op if fits else None

    @property
    def is_used(self) -> bool:
        return bool(self._uses)

    @property
    def has_one_use(self) -> bool:
        return len(self._uses) == 1

    @property
    def users(self) -> list[Op | None]:
        """The op behind each use, the latest first. None stands for an output of the region."""
        return [user if isinstance(user, Op) else None for user, _ in reversed(self._uses)]

    @property
    def only_user(self) -> Op | None:
        return self.users[0] if self.has_one_use else None

    def replace_with(self, other: Value) -> None:
        assert self.type == other.type, f"cannot replace {self.type} with {other.type}"
        for user, index in reversed(list(self._uses)):
            del self._uses[user, index]
            other._uses[user, index] = None
            user._used[index] = other


def _set_uses(user: Op | Region, values: Iterable[Value]) -> None:
    old, user._used = user._used, list(values)
    for index, value in enumerate(old):
        del value._uses[user, index]
    for index, value in enumerate(user._used):
        value._uses[user, index] = None


class Op:
    """`segments` counts the operands of each port, where their number alone does not."""

    def __init__(self, name: str, attributes: Attributes, source: Source) -> None:
        self.name, self.attributes, self.source = name, attributes, source
        self.segments: tuple[int, ...] | None = None
        self.results: list[Value] = []
        self.regions: tuple[Region, ...] = ()
        self.parent: Region | None = None
        """None once it is erased."""
        self._used: list[Value] = []
        self._previous = self._next = self

    @property
    def spec(self) -> OpSpec:
        return OPS[self.name]

    def has(self, trait: Trait) -> bool:
        return self.name in OPS and trait in self.spec.traits

    @property
    def operands(self) -> list[Value]:
        return list(self._used)

    @operands.setter
    def operands(self, values: Iterable[Value]) -> None:
        _set_uses(self, values)

    @property
    def named_operands(self) -> dict[str, list[Value]]:
        return self.spec.group(self._used, self.segments)

    @property
    def result(self) -> Value:
        """The first result."""
        return self.results[0]

    @property
    def is_used(self) -> bool:
        return any(result.is_used for result in self.results)

    @property
    def is_dead(self) -> bool:
        """A `state` declares the state."""
        return not (self.is_used or self.has_effect or self.name == "state")

    @property
    def has_effect(self) -> bool:
        """Whether it must run even if nothing uses its results."""
        if self.regions:
            checks = (op.name == "require" for region in self.regions for op in region.walk())
            return any(checks) or not self.results or bool(self.attributes.get("defines"))
        return not self.results or self.has(Trait.MARKER)

    @property
    def size_names(self) -> frozenset[str]:
        """Those in its attributes and in the types of its operands and results."""
        formulas = (x for value in (*self._used, *self.results) for x in value.type.formulas)
        sizes = (*formulas, *attribute_items(self.attributes))
        return frozenset().union(*(x.names for x in sizes if isinstance(x, SymExpr)))

    @property
    def defined_sizes(self) -> list[str]:
        """The names that it gives to sizes which come from data. Later ops may use them."""
        if self.name == "define_size":
            return [self.attributes["name"]]
        return list(dict.fromkeys(self.attributes["defines"])) if self.name == "cond" else []

    def complete(self) -> None:
        """Check the op against its declaration, and fill in its attributes' defaults."""
        spec = spec_of(self.name)
        attributes, ports = spec.complete(self.attributes), self.named_operands
        given = [name for name, operands in ports.items() if operands]
        if spec.check and (problem := spec.check(attributes, given)):
            raise Error(problem)
        if len(self.regions) != len(spec.regions):
            raise Error(f"takes {len(spec.regions)} regions, not {len(self.regions)}")
        segments = tuple(map(len, ports.values()))
        self.segments = None if segments == spec.default_segments(len(self._used)) else segments
        self.attributes = attributes

    def infer(self) -> Inferred:
        """What the op's type rule gives. The op must be complete."""
        operands = [x.type for x in self._used]
        if not self.regions:
            operands = [x if x.has_known_sizes else _named(x, i) for i, x in enumerate(operands)]
        bodies = zip(self.spec.regions, self.regions, strict=True)
        keywords = self.attributes | {name: (x.input_types, x.output_types) for name, x in bodies}
        keywords["declared"] = [x.type for x in self.results]
        try:
            return infer(self.spec, operands, keywords, self.segments)
        except Error as error:
            given = ", ".join(str(x.type) for x in self._used)
            of = f" of ({given})" if isinstance(error, ShapeError) and given else ""
            raise Error(f"'oneflow.{self.name}'{of} {error}", self.source) from error.__cause__

    def verify(self) -> Inferred:
        """Hold the op to its type rule, and give what that found."""
        if self.has(Trait.VARIABLE):
            return Inferred([self.result.type], {})
        found, declared = self.infer(), [x.type for x in self.results]
        if len(found.types) < len(declared) or (self.regions and len(found.types) > len(declared)):
            problem = f"gives {len(found.types)} results, not {len(declared)}"
            raise Error(f"'oneflow.{self.name}' {problem}", self.source)
        fits = (
            _may_be_equal if all(x.type.has_known_sizes for x in self._used) else TensorType.admits
        )
        for by_rule, own in zip(found.types, declared, strict=False):
            if by_rule != own and (self.regions or not fits(own, by_rule)):
                problem = f"gives {by_rule}, but its result is declared as {own}"
                raise Error(f"'oneflow.{self.name}' {problem}", self.source)
        return found

    def erase(self) -> None:
        assert not self.is_used, f"'oneflow.{self.name}' is still used"
        self.operands = ()
        self._previous._next, self._next._previous = self._next, self._previous
        self.parent = None


def unnamed_size(operand: int, axis: int) -> str:
    """What a type rule calls a `?` that has no formula."""
    return f"_{operand}_{axis}"


def _named(x: TensorType, operand: int) -> TensorType:
    """Each `?` without a formula gets a name, so that a rule can compute with it."""
    axes = enumerate(x.shape)
    return x.with_shape(
        *(SymExpr.named(unnamed_size(operand, i)) if n == DYNAMIC else n for i, n in axes)
    )


def _may_be_equal(declared: TensorType, found: TensorType) -> bool:
    """Two formulas may be equal in a call, which the lowered module then checks."""
    if not declared.has_known_sizes or (found.rank, found.dtype) != (declared.rank, declared.dtype):
        return False
    gaps = (a - b for a, b in zip(found.sizes, declared.sizes, strict=True))
    return not any(isinstance(gap, int) and gap for gap in gaps)


class Region:
    """Ops in order, from inputs to outputs: an entry point, a branch or the body of a loop.

    A region uses no value from outside itself. What it needs comes in through its inputs.
    """

    def __init__(self, input_types: Iterable[TensorType] = ()) -> None:
        self.inputs = [Value(tensor_type) for tensor_type in input_types]
        self._used: list[Value] = []
        self._end = Op("", {}, Source())  # It closes the ring of ops.

    @property
    def outputs(self) -> list[Value]:
        return list(self._used)

    @outputs.setter
    def outputs(self, values: Iterable[Value]) -> None:
        _set_uses(self, values)

    @property
    def input_types(self) -> tuple[TensorType, ...]:
        return tuple(value.type for value in self.inputs)

    @property
    def output_types(self) -> tuple[TensorType, ...]:
        return tuple(value.type for value in self._used)

    def ops(self) -> list[Op]:
        """Without those in the regions of its ops."""
        ops, op = [], self._end._next
        while op is not self._end:
            ops.append(op)
            op = op._next
        return ops

    def reorder(self, ops: Sequence[Op]) -> None:
        """`ops` are all its own, each after those whose results it uses."""
        for op, following in itertools.pairwise([self._end, *ops, self._end]):
            op._next, following._previous = following, op

    def walk(self) -> Iterator[Op]:
        """Each op, and after it those in its regions."""
        for op in self.ops():
            yield op
            for region in op.regions:
                yield from region.walk()

    def values(self) -> Iterator[Value]:
        yield from self.inputs
        for op in self.walk():
            yield from op.results
            yield from (value for region in op.regions for value in region.inputs)

    def copy(self) -> Region:
        copy = Region(self.input_types)
        copy.outputs = Builder(copy).inline(self, copy.inputs)
        return copy

    def __reduce__(self) -> tuple[Any, ...]:
        """Values go by number, since pickle would recurse along each chain of ops."""
        ops = self.ops()
        values = (*self.inputs, *(result for op in ops for result in op.results))
        number = {value: index for index, value in enumerate(values)}.__getitem__
        rows = [
            (op.name, [*map(number, op._used)], [x.type for x in op.results], op.attributes)
            for op in ops
        ]
        extras = [(op.segments, op.regions, op.source) for op in ops]
        return _unpickled, (self.input_types, rows, extras, [*map(number, self._used)])


def backward_slice(ops: Sequence[Op], values: Iterable[Value]) -> list[Op]:
    """Those of `ops` that `values` depend on, and those that are there for their effect."""
    needed, kept = set(values), []
    for op in reversed(ops):
        if op.has_effect or not needed.isdisjoint(op.results):
            needed.update(op.operands)
            kept.append(op)
    return kept[::-1]


def _unpickled(inputs: Any, rows: Any, extras: Any, outputs: list[int]) -> Region:
    region = Region(inputs)
    builder, values = Builder(region), list(region.inputs)
    for (name, operands, types, attributes), extra in zip(rows, extras, strict=True):
        used = [values[index] for index in operands]
        values += builder.unchecked(name, used, types, attributes, *extra).results
    region.outputs = [values[index] for index in outputs]
    return region


@dataclass(frozen=True)
class Builder:
    """Adds ops to a region: in front of the op `before`, or else at its end."""

    region: Region
    before: Op | None = None
    source: Source = field(default_factory=Source)

    @classmethod
    def in_front_of(cls, op: Op, source: Source | None = None) -> Builder:
        assert op.parent is not None, f"'oneflow.{op.name}' was erased"
        return cls(op.parent, op, source or op.source)

    @classmethod
    def after(cls, op: Op, source: Source | None = None) -> Builder:
        return replace(cls.in_front_of(op, source), before=op._next)

    def add(
        self, name: str, operands: Operands, result: TensorType | None = None, /, **attributes: Any
    ) -> Value:
        """Add an op with one result. Without `result`, the op's type rule gives its type."""
        return self.op(name, operands, [result] if result else None, **attributes).result

    def op(
        self,
        name: str,
        operands: Operands,
        types: Sequence[TensorType] | None = None,
        regions: Sequence[Region] = (),
        /,
        **attributes: Any,
    ) -> Op:
        """Add an op. Without `types`, it gets each result that its type rule gives."""
        segments = None
        if isinstance(operands, Mapping):
            groups = [operands.get(port.name, ()) for port in OPS[name].operands]
            operands, segments = [x for group in groups for x in group], tuple(map(len, groups))
        op = self.unchecked(name, operands, types or (), attributes, segments, regions)
        try:
            op.complete()
        except Error as error:
            raise Error(f"'oneflow.{name}' {error}", self.source) from None
        if types is None:
            op.results = [Value(tensor_type, op) for tensor_type in op.infer().types]
        return op

    def unchecked(
        self,
        name: str,
        operands: Iterable[Value],
        types: Iterable[TensorType],
        attributes: Attributes,
        segments: tuple[int, ...] | None = None,
        regions: Sequence[Region] = (),
        source: Source | None = None,
    ) -> Op:
        """Add any op, known or not. An importer ends with `Graph.check`, which reports them all."""
        op = Op(name, dict(attributes), source or self.source)
        op.operands, op.results = operands, [Value(tensor_type, op) for tensor_type in types]
        op.segments, op.regions, op.parent = segments, tuple(regions), self.region
        op._next = self.before or self.region._end
        op._previous = op._next._previous
        op._previous._next = op._next._previous = op
        return op

    def clone(self, op: Op, mapping: dict[Value, Value]) -> Op:
        """Add a copy of `op` that reads the values in `mapping`, and put its results there."""
        operands = [mapping.get(value, value) for value in op.operands]
        types, regions = [x.type for x in op.results], [x.copy() for x in op.regions]
        copy = self.unchecked(
            op.name, operands, types, op.attributes, op.segments, regions, op.source
        )
        mapping.update(zip(op.results, copy.results, strict=True))
        return copy

    def inline(self, region: Region, inputs: Sequence[Value]) -> list[Value]:
        """Add a copy of each op of `region`, and return the copies of its outputs."""
        mapping = dict(zip(region.inputs, inputs, strict=True))
        for op in region.ops():
            self.clone(op, mapping)
        return [mapping[value] for value in region.outputs]
