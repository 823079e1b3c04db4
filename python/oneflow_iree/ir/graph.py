"""Typed handles on the ops and values of a program. The MLIR behind them is the only state."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

from iree.compiler import ir

from oneflow_iree.ir.attributes import Attributes, from_mlir, from_mlir_type
from oneflow_iree.ir.locations import from_location
from oneflow_iree.ir.ops import OPS
from oneflow_iree.ir.spec import SEGMENTS, OpSpec
from oneflow_iree.ir.types import TensorType
from oneflow_iree.support.errors import Source

PREFIX = "oneflow."


@dataclass(frozen=True)
class Value:
    mlir: ir.Value

    @cached_property
    def type(self) -> TensorType:
        return from_mlir_type(self.mlir.type)

    @property
    def producer(self) -> Op | None:
        """None for an input of the program."""
        owner = self.mlir.owner
        return None if isinstance(owner, ir.Block) else Op(owner.operation)

    def produced_by(self, *names: str) -> Op | None:
        producer = self.producer
        return producer if producer and producer.name in names else None

    @property
    def is_used(self) -> bool:
        return any(True for _ in self.mlir.uses)

    @property
    def has_one_use(self) -> bool:
        uses = iter(self.mlir.uses)
        return next(uses, None) is not None and next(uses, None) is None

    @property
    def users(self) -> list[Op | None]:
        """The op behind each use. None stands for the function's return."""
        owners = (use.owner.operation for use in self.mlir.uses)
        return [Op(owner) if owner.name.startswith(PREFIX) else None for owner in owners]

    @property
    def only_user(self) -> Op | None:
        return self.users[0] if self.has_one_use else None

    def replace_with(self, other: Value) -> None:
        assert self.type == other.type, f"cannot replace {self.type} with {other.type}"
        self.mlir.replace_all_uses_with(other.mlir)


@dataclass(frozen=True)
class Op:
    mlir: ir.Operation

    @cached_property
    def name(self) -> str:
        return str(self.mlir.name).removeprefix(PREFIX)

    @property
    def spec(self) -> OpSpec:
        return OPS[self.name]

    @cached_property
    def attributes(self) -> Attributes:
        """Every attribute that the table declares."""
        stored = self.mlir.attributes
        values = {name: from_mlir(stored[name]) for name in self.spec.attributes}
        sized = ((name, kind) for name, kind in self.spec.attributes.items() if kind.takes_formulas)
        return values | {name: kind.convert(values[name]) for name, kind in sized}

    @property
    def source(self) -> Source:
        return from_location(self.mlir.location)

    @property
    def operands(self) -> list[Value]:
        return [Value(operand) for operand in self.mlir.operands]

    @property
    def named_operands(self) -> dict[str, list[Value]]:
        stored = self.mlir.attributes
        segments = from_mlir(stored[SEGMENTS]) if SEGMENTS in stored else None
        return self.spec.group(self.operands, segments)

    @property
    def results(self) -> list[Value]:
        return [Value(result) for result in self.mlir.results]

    @property
    def result(self) -> Value:
        """The first result."""
        return Value(self.mlir.results[0])

    @property
    def is_used(self) -> bool:
        return any(result.is_used for result in self.results)

    def erase(self) -> None:
        self.mlir.erase()
