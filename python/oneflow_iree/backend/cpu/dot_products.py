"""The instructions that add several products of int8s to each lane of a vector of int32s."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from iree.compiler import ir

from oneflow_iree.ir.types import INT8, INT16, INT32, UINT8, DType
from oneflow_iree.lowering.builder.emit import emit, segments
from oneflow_iree.lowering.builder.scalars import Scalar, constant, storage_type

_SUMS_OF_PAIRS = {
    4: "llvm.x86.sse2.pmadd.wd",
    8: "llvm.x86.avx2.pmadd.wd",
    16: "llvm.x86.avx512.pmaddw.d.512",
}
_SUMS_OF_BYTE_PAIRS = {
    4: "llvm.x86.ssse3.pmadd.ub.sw.128",
    8: "llvm.x86.avx2.pmadd.ub.sw",
    16: "llvm.x86.avx512.pmaddubs.w.512",
}


@dataclass(frozen=True)
class DotProduct:
    input: DType
    """What it wants the layer's input as."""
    lanes: tuple[int, ...]
    assembly: str = ""
    """LLVM's intrinsics for these change their types from one release to the next."""
    registers: str = ""
    """LLVM's letter for their class."""
    steps: int = 1
    """How many it adds in int16, before it widens the sum. More than one need `headroom.py`."""
    spare_registers: int = 0
    """For what it computes on the way, beside a vector of weights for each vector of a tile."""

    @property
    def terms(self) -> int:
        return INT32.itemsize // self.input.itemsize

    @property
    def is_unsigned(self) -> bool:
        """The input is then given as `x + 128`."""
        return self.input == UINT8

    def __call__(self, lefts: Sequence[Scalar], rights: Sequence[Scalar], total: Scalar) -> Scalar:
        """For each step, a lane of `total` gets the products of the left and its own terms."""
        sums = total.mlir.type
        repeated = [_in_each_lane(left, sums) for left in lefts]
        if self.steps > 1:
            first, *others = map(_sums_of_byte_pairs, repeated, rights)
            ones = constant(1, INT16).repeated(first.lanes)
            return total + _sums_of_pairs(sum(others, first).mlir, ones.mlir)
        if not self.assembly:
            return total + _sums_of_pairs(repeated[0], rights[0].to(INT16).mlir)
        added = emit(
            "llvm.inline_asm",
            [repeated[0], rights[0].mlir, total.mlir],
            sums,
            asm_string=ir.StringAttr.get(self.assembly),
            constraints=ir.StringAttr.get(f"={self.registers},{self.registers},{self.registers},0"),
        )
        return Scalar(added, INT32)


def _in_each_lane(terms: Scalar, vector: ir.Type) -> ir.Value:
    one = emit("vector.bitcast", [terms.mlir], ir.VectorType.get([1], storage_type(INT32)))
    return emit("vector.broadcast", [one], vector)


def _sums_of_pairs(left: ir.Value, right: ir.Value) -> Scalar:
    lanes = right.type.shape[0] // 2
    return _intrinsic(_SUMS_OF_PAIRS[lanes], left, right, INT32)


def _sums_of_byte_pairs(left: ir.Value, right: Scalar) -> Scalar:
    return _intrinsic(_SUMS_OF_BYTE_PAIRS[left.type.shape[0]], left, right.mlir, INT16)


def _intrinsic(name: str, left: ir.Value, right: ir.Value, dtype: DType) -> Scalar:
    """It names the instruction, since LLVM reorders the additions that it would otherwise match."""
    operands = [
        left if left.type == right.type else emit("vector.bitcast", [left], right.type),
        right,
    ]
    sums = emit(
        "llvm.call_intrinsic",
        operands,
        ir.VectorType.get([right.type.shape[0] // 2], storage_type(dtype)),
        intrin=ir.StringAttr.get(name),
        operandSegmentSizes=segments(operands, []),
        op_bundle_sizes=segments(),
    )
    return Scalar(sums, dtype)


DOT_PRODUCTS = {
    "pmaddwd": DotProduct(INT16, (4, 8, 16), spare_registers=1),
    "pmaddubsw": DotProduct(UINT8, (4, 8, 16), steps=2, spare_registers=7),
    "avx512-vnni": DotProduct(UINT8, (4, 8, 16), "vpdpbusd $2, $1, $0", "v"),
    "avx-vnni": DotProduct(UINT8, (4, 8), "{vex} vpdpbusd $2, $1, $0", "x"),
    "sdot": DotProduct(INT8, (4,), "sdot $0.4s, $1.16b, $2.16b", "w"),
}
"""By the name that a `VectorUnit` has."""
