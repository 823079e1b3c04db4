"""Bugs that IREE has only in its interpreter, or only on GPUs."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
from iree.compiler import ir

from oneflow_iree.backend.iree.analysis import (
    Function,
    inputs_of,
    is_computed,
    is_elementwise,
    is_map,
    launched_ops,
    long_axes,
    nested_ops,
)
from oneflow_iree.backend.iree.known_bug import GPUS, IN_RULE, SPIRV, KnownBug, Rewrite
from oneflow_iree.ir.types import FLOAT32
from oneflow_iree.lowering.builder.emit import emit
from oneflow_iree.lowering.builder.origins import long_reducing_loops, reduces
from oneflow_iree.lowering.builder.scalars import Scalar, constant


def _zeros(function: Function) -> list[ir.Operation]:
    constants = (op for op in nested_ops(function.block) if op.name == "arith.constant")
    floats = (op for op in constants if isinstance(op.result.type, ir.F32Type))
    return [op for op in floats if str(op.attributes["value"]).startswith("0.000000e+00")]


def _functions_with_zeros(function: Function) -> list[Function]:
    return [function] if _zeros(function) else []


def _hide_zeros(function: Function) -> None:
    zeros = _zeros(function)
    with ir.InsertionPoint.at_block_begin(function.block):
        zero = constant(0, FLOAT32).mlir
        hidden = emit("util.optimization_barrier", [zero], zero.type)
    for op in zeros:
        op.result.replace_all_uses_with(hidden)


def fusible_results(function: Function) -> list[ir.Value]:
    ops = (op for op in function.ops if op.name in ("linalg.generic", "tensor.extract_slice"))
    return [result for op in ops for result in op.results]


def _unused_loop_results(function: Function) -> Iterator[ir.Value]:
    results = (x for op in launched_ops(function.block) if op.name == "scf.for" for x in op.results)
    return (x for x in results if isinstance(x.type, ir.RankedTensorType) and not list(x.uses))


def _around_reductions(function: Function) -> Iterator[ir.Value]:
    for op in filter(reduces, launched_ops(function.block)):
        yield from filter(is_computed, inputs_of(op))
        yield from op.results


def _totals_spread_out(function: Function) -> Iterator[ir.Value]:
    """What comes of a reduction by elementwise ops, and is then broadcast."""
    totals: set[ir.Value] = set()
    for op in launched_ops(function.block):
        read = [x for x in inputs_of(op) if x in totals] if is_elementwise(op) else []
        axes = len(long_axes(op.results[0])) if is_map(op) else 0
        spread = [x for x in read if len(long_axes(x)) < axes]
        yield from spread
        if reduces(op) or len(spread) < len(read):
            totals.update(op.results)


def _widened_to_64_bits(function: Function) -> Iterator[ir.Value]:
    for op in (x for x in launched_ops(function.block) if x.name == "linalg.generic"):
        widths = [x.type.element_type.width for x in inputs_of(op)]
        if max(widths, default=0) < 64:  # Without inputs, it widens its 32-bit indices.
            yield from (x for x in op.results if x.type.element_type.width == 64)


def _sums_of_indices(function: Function) -> Iterator[ir.Operation]:
    """Reductions that read no element which changes along their loops."""
    for op in filter(reduces, launched_ops(function.block)):
        body = op.regions[0].blocks[0]
        if any(list(x.uses) for x in list(body.arguments)[: -len(op.results)]):
            continue
        loops, varying = long_reducing_loops(op), set[ir.Value]()
        for inner in nested_ops(body):
            if inner.name == "tensor.extract":
                source, *indices = inner.operands
                if any(indices[axis] in varying for axis in long_axes(source)):
                    break
            elif inner.name == "linalg.index":
                if f"d{inner.attributes['dim'].value}" in loops:
                    varying.add(inner.result)
            elif not varying.isdisjoint(inner.operands):
                varying.update(inner.results)
        else:
            yield op


def _keep_scalar(reduction: ir.Operation) -> None:
    """IREE vectorises none that uses its total twice. So the old one stays if no bit changes."""
    *_, end = nested_ops(body := reduction.regions[0].blocks[0])
    old, new = list(body.arguments)[-len(reduction.results)], end.operands[0]
    kind = ir.IntegerType.get_signless(new.type.width)
    with ir.InsertionPoint(end), reduction.location:
        bits = emit("arith.xori", [emit("arith.bitcast", [x], kind) for x in (old, new)], kind)
        is_changed = Scalar(bits, np.dtype(f"i{kind.width // 8}")).differs_from(0)
        end.operands[0] = emit("arith.select", [is_changed.mlir, new, old], new.type)


REASSOCIATION = KnownBug(
    "vmvx-reassociation",
    "Within a dispatch, `(x + y) - x` is taken for `y`.",
    "lambda x=edges(), y=f32(8): (x + y) - x",
    Rewrite(fusible_results),
    devices=("vmvx",),
    releases="3.8.0 3.14.0",
)

INTERPRETER_BUGS = (
    KnownBug(
        "vmvx-zeros",
        "`x * 0` and `0 / x` are taken for 0, even for a NaN.",
        "lambda x=edges(): x * 0",
        Rewrite(_functions_with_zeros, _hide_zeros),
        devices=("vmvx",),
        releases="3.8.0 3.14.0",
    ),
    REASSOCIATION,
    KnownBug(
        "vmvx-float-to-integer",
        "A float is converted to the nearest integer, not towards 0.",
        "lambda x=f32(32): (x * 9).int()",
        IN_RULE,
        devices=("vmvx",),
        releases="3.8.0 3.14.0",
    ),
    KnownBug(
        "vmvx-nan-comparison",
        "All comparisons but `<` and `>` are wrong for a NaN.",
        "lambda x=edges(): (x <= 1, x >= 1, x == x, x != x)",
        IN_RULE,
        devices=("vmvx",),
        releases="3.8.0 3.14.0",
    ),
    KnownBug(
        "vmvx-remainder",
        "`fmod` takes the nearest multiple of the divisor, which may lie beyond the dividend.",
        "lambda x=f32(32), y=f32(32): flow.fmod(x, y)",
        IN_RULE,
        devices=("vmvx",),
        releases="3.8.0 3.14.0",
    ),
)

GPU_BUGS = (
    KnownBug(
        "unused-loop-result",
        "A loop's unused result is freed at once, though it may share its allocation with the "
        "others.",
        "lambda x=f32(6, 12): x.topk(3, 1)[1]",
        Rewrite(_unused_loop_results),
        devices=GPUS,
        releases="3.14.0",
    ),
    KnownBug(
        "spread-total",
        "An op that broadcasts a total is fused with its reduction. One thread then does all its "
        "work, with whole tensors in shared memory.",
        "lambda x=f32(100003): (m := (x == x.max()).float()) / m.sum()",
        Rewrite(_totals_spread_out),
        devices=("cuda",),
        releases="3.14.0",
        fails_to_compile=True,
    ),
    KnownBug(
        "shared-start",
        "Two totals of a dynamic size cannot be bufferized if they start from the same tensor.",
        'lambda x=f32("n", 16): F.layer_norm(x, (16,))',
        IN_RULE,
        devices=("cuda",),
        releases="3.14.0",
        fails_to_compile=True,
    ),
    KnownBug(
        "sum-of-indices",
        "A reduction whose terms change only through its indices is vectorised with too few axes.",
        "lambda x=f32(2, 3, 1, 1): F.adaptive_avg_pool2d(x, (2, 3))",
        Rewrite(_sums_of_indices, _keep_scalar),
        devices=("cuda",),
        releases="3.14.0",
        fails_to_compile=True,
    ),
    KnownBug(
        "approximate-root",
        "A float32 square root becomes an instruction that may be off in its last bit.",
        "lambda x=f32(300): (x * x).sqrt() == x.abs()",
        IN_RULE,
        devices=("cuda",),
        releases="3.14.0",
        caveat="It shows in the PTX, and the reproducer has not run on a GPU.",
    ),
    KnownBug(
        "reduction-race",
        "Ops that are fused with a reduction pass values between threads, and no thread waits.",
        "lambda x=f32(4, 30): x * x.sum(0, keepdim=True)",
        Rewrite(_around_reductions),
        devices=SPIRV,
        releases="3.14.0",
        caveat="It depends on the driver, and was seen on llvmpipe.",
    ),
    KnownBug(
        "garbled-64-bits",
        "A value widened to 64 bits may go through a workgroup's memory, where llvmpipe garbles "
        "it.",
        "lambda x=f32(7), i=f32(5): flow.gather(x, 0, i.abs().int().long())",
        Rewrite(_widened_to_64_bits),
        devices=SPIRV,
        releases="3.14.0",
        caveat="It depends on the driver, and was seen on llvmpipe.",
    ),
    KnownBug(
        "byte-division",
        "There is no SPIR-V for a quotient of bytes, and wider integers are narrowed back to them.",
        "lambda x=i64(8), y=i64(8): x.to(flow.uint8) // (y + 1).to(flow.uint8)",
        IN_RULE,
        devices=GPUS,
        caveat="The reproducer passes on 3.14.0 with llvmpipe; it may need another GPU profile.",
    ),
    KnownBug(
        "lowest-remainder",
        "A remainder is taken of magnitudes, so that of the lowest integer gets the wrong sign.",
        "lambda x=i64(8), y=i64(8): flow.fmod(x * 0 - 2**62 - 2**62, y + 1000)",
        IN_RULE,
        devices=SPIRV,
        releases="3.14.0",
    ),
    KnownBug(
        "tanh-below-one",
        "The polynomial for tanh reaches 1 only if its FMAs are fused, which a driver need not do.",
        "lambda x=edges(): x.tanh() == 1",
        IN_RULE,
        devices=GPUS,
        releases="3.14.0",
        caveat="It depends on the driver, and was seen on llvmpipe.",
    ),
)
