"""Runs the int8 kernels of any x86 processor on this one, which needs only AVX2.

LLVM splits wide vectors by itself. Only a dot product that this CPU lacks is written out here.
"""

from contextlib import ExitStack, contextmanager
from unittest.mock import patch

from iree.compiler import ir

from oneflow_iree.backend.cpu import dot_products
from oneflow_iree.ir.types import INT32
from oneflow_iree.lowering.builder.emit import emit
from oneflow_iree.lowering.builder.scalars import Scalar
from oneflow_iree.toolchain.target import Target, VectorUnit, host_target

UNITS = {
    "avx2": VectorUnit(8, 16, "pmaddwd"),
    "avx512bw": VectorUnit(16, 32, "pmaddwd"),
    "avx_vnni": VectorUnit(8, 16, "avx-vnni"),
    "avx512_vnni": VectorUnit(16, 32, "avx512-vnni"),
}
"""By the feature that each needs."""

_HALVES = {
    names[16]: names[8] for names in (dot_products._SUMS_OF_PAIRS, dot_products._SUMS_OF_BYTE_PAIRS)
}
_intrinsic = dot_products._intrinsic


@contextmanager
def processor_with(feature):
    with ExitStack() as stack:
        stack.enter_context(patch.object(Target, "vector_unit", UNITS[feature]))
        if feature not in host_target().features:
            if feature.endswith("vnni"):
                stack.enter_context(patch.object(dot_products.DotProduct, "__call__", _vpdpbusd))
            stack.enter_context(patch.object(dot_products, "_intrinsic", _in_halves))
        yield UNITS[feature]


def _picked(places, first, second=None):
    vector = ir.VectorType.get([len(places)], first.type.element_type)
    mask = ir.DenseI64ArrayAttr.get(list(places))
    return emit("vector.shuffle", [first, second or first], vector, mask=mask)


def _in_halves(name, left, right, dtype):
    if name not in _HALVES:
        return _intrinsic(name, left, right, dtype)
    halves = [
        [_picked(range(i * (n := x.type.shape[0] // 2), (i + 1) * n), x) for x in (left, right)]
        for i in (0, 1)
    ]
    low, high = (_intrinsic(_HALVES[name], *half, dtype) for half in halves)
    return Scalar(_picked(range(2 * low.lanes), low.mlir, high.mlir), dtype)


def _vpdpbusd(_, lefts, rights, total):
    (left,), (right,), sums = lefts, rights, total.mlir.type
    for term in range(4):
        unsigned = emit("arith.extui", [_picked([term] * total.lanes, left.mlir)], sums)
        signed = emit("arith.extsi", [_picked(range(term, right.lanes, 4), right.mlir)], sums)
        total += Scalar(unsigned, INT32) * Scalar(signed, INT32)
    return total
