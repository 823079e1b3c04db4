"""The instructions that add several products of int8s to each lane of a vector of int32s."""

from __future__ import annotations

from dataclasses import dataclass

from iree.compiler import ir

from oneflow_iree.ir.types import INT8, INT16, INT32, UINT8, DType
from oneflow_iree.lowering.builder.emit import emit, segments
from oneflow_iree.lowering.builder.scalars import Scalar, storage_type

_SUMS_OF_PAIRS = {
    4: "llvm.x86.sse2.pmadd.wd",
    8: "llvm.x86.avx2.pmadd.wd",
    16: "llvm.x86.avx512.pmaddw.d.512",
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

    @property
    def terms(self) -> int:
        return INT32.itemsize // self.input.itemsize

    @property
    def is_unsigned(self) -> bool:
        """The input is then given as `x + 128`."""
        return self.input == UINT8

    def __call__(self, left: Scalar, right: Scalar, total: Scalar) -> Scalar:
        """Each lane of `total` gets the products of `left` and its own terms of `right`."""
        sums = total.mlir.type
        one = emit("vector.bitcast", [left.mlir], ir.VectorType.get([1], storage_type(INT32)))
        repeated = emit("vector.broadcast", [one], sums)
        if not self.assembly:
            return total + _sums_of_pairs(repeated, right.to(INT16).mlir)
        added = emit(
            "llvm.inline_asm",
            [repeated, right.mlir, total.mlir],
            sums,
            asm_string=ir.StringAttr.get(self.assembly),
            constraints=ir.StringAttr.get(f"={self.registers},{self.registers},{self.registers},0"),
        )
        return Scalar(added, INT32)


def _sums_of_pairs(repeated: ir.Value, right: ir.Value) -> Scalar:
    """It names the instruction, since LLVM reorders the additions that it would otherwise match."""
    operands = [emit("vector.bitcast", [repeated], right.type), right]
    sums = emit(
        "llvm.call_intrinsic",
        operands,
        repeated.type,
        intrin=ir.StringAttr.get(_SUMS_OF_PAIRS[repeated.type.shape[0]]),
        operandSegmentSizes=segments(operands, []),
        op_bundle_sizes=segments(),
    )
    return Scalar(sums, INT32)


DOT_PRODUCTS = {
    "pmaddwd": DotProduct(INT16, (4, 8, 16)),
    "avx512-vnni": DotProduct(UINT8, (4, 8, 16), "vpdpbusd $2, $1, $0", "v"),
    "avx-vnni": DotProduct(UINT8, (4, 8), "{vex} vpdpbusd $2, $1, $0", "x"),
    "sdot": DotProduct(INT8, (4,), "sdot $0.4s, $1.16b, $2.16b", "w"),
}
"""By the name that a `VectorUnit` has."""
