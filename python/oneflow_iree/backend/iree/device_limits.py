"""Limits that a device may have and does not report. A program that would pass one tries it out.

The trial is part of the module, so it fails the call on just the devices that have the limit.
"""

from __future__ import annotations

import functools
from collections.abc import Iterator

import numpy as np
from iree.compiler import ir

from oneflow_iree.backend.iree.analysis import launched_ops
from oneflow_iree.ir import Graph, Op, Trait
from oneflow_iree.ir.attributes import attribute_items, to_location
from oneflow_iree.ir.types import FLOAT32, FLOAT64, INT32, Array, DType
from oneflow_iree.lowering.builder.barriers import materialized
from oneflow_iree.lowering.builder.control_flow import fori_loop
from oneflow_iree.lowering.builder.generic import elementwise
from oneflow_iree.lowering.builder.origins import maps_of, reduces
from oneflow_iree.lowering.builder.scalars import Scalar
from oneflow_iree.lowering.builder.tensors import Size, dimension, full, product, require
from oneflow_iree.ops.deconvolutions import DECONVOLUTIONS
from oneflow_iree.support.errors import Diagnostic, Error
from oneflow_iree.toolchain.target import Target
from oneflow_iree.transforms.matching import unreshaped
from oneflow_iree.transforms.rewrite import is_constant

_MOST_STEPS = 65_535
"""Of all the loops of one thread, on llvmpipe."""
_CUT_SHORT = (
    "this op needs a loop that the Vulkan driver would cut short, as llvmpipe does after "
    f"{_MOST_STEPS:,} steps; split its input, or use another device"
)
_FLUSHED = (
    "this op has a denormal constant, which the device would take for 0; "
    "use a number of at least {:.2g}, or the device cpu"
)


def check_loops(block: ir.Block) -> None:
    @functools.cache
    def runs_long_loops() -> Scalar:
        with ir.InsertionPoint.at_block_begin(block), ir.Location.unknown():
            return _counts_to(_MOST_STEPS + 2)

    for op in list(launched_ops(block)):
        with ir.InsertionPoint(op), op.location:
            steps = _steps_of(list(_serial_sizes(op)))
            if isinstance(steps, Scalar):
                require((steps < _MOST_STEPS) | runs_long_loops(), _CUT_SHORT)
            elif steps >= _MOST_STEPS:
                require(runs_long_loops(), _CUT_SHORT)


def _counts_to(count: int) -> Scalar:
    def counted(stop: Scalar) -> Scalar:
        return fori_loop([stop.like(0)], (0, stop, 1), lambda _, totals: [totals[0] + 1])[0]

    return elementwise(counted, materialized(full([], count, INT32))).gather().equals(count)


def _serial_sizes(op: ir.Operation) -> Iterator[Size]:
    """Those of the loops that one thread runs, from the outermost."""
    if op.name == "iree_linalg_ext.scatter":
        updates = op.operands[0]
        yield from (_size(updates, axis) for axis in range(updates.type.rank))
    elif reduces(op):
        axes = {
            str(index): (operand, axis)
            for operand, access in zip(op.operands, maps_of(op), strict=True)
            for axis, index in enumerate(access.results)
        }
        kinds = enumerate(op.attributes["iterator_types"])
        yield from (_size(*axes[f"d{loop}"]) for loop, kind in kinds if "reduction" in str(kind))


def _size(tensor: ir.Value, axis: int) -> Size:
    is_dynamic = tensor.type.is_dynamic_dim(axis)
    return dimension(tensor, axis) if is_dynamic else int(tensor.type.shape[axis])


def _steps_of(sizes: list[Size]) -> Size:
    """Each loop takes one more step than its size, in which it ends."""
    sizes = [size for size in sizes if size != 1]
    return sum(product(sizes[:depth]) * (size + 1) for depth, size in enumerate(sizes))


def check_denormals(program: Graph, block: ir.Block, target: Target) -> None:
    users = {dtype: op for op in reversed(program.ops()) for dtype in _denormals_of(op, program)}
    for dtype, op in users.items():
        problem = _FLUSHED.format(np.finfo(dtype).tiny)
        if target.is_interpreted:  # It always flushes them.
            raise Error([Diagnostic(problem, op.source)])
        with ir.InsertionPoint.at_block_begin(block), to_location(op.source):
            require(_keeps_denormals(dtype), problem)


def _keeps_denormals(dtype: DType) -> Scalar:
    smallest = float(np.finfo(dtype).tiny)
    denormal = materialized(full([], smallest / 2, dtype))
    return elementwise(lambda x: x + x * 1.5 > smallest, denormal, dtype=INT32).gather().equals(1)


def _denormals_of(op: Op, program: Graph) -> Iterator[DType]:
    """The dtypes in which one of the op's constants is denormal."""
    numbers = np.array([x for x in attribute_items(op.attributes) if isinstance(x, float)])
    dtypes = {value.type.dtype for value in (*op.operands, *op.results)}
    yield from (x for x in (FLOAT32, FLOAT64) if x in dtypes and _has_denormal(numbers, x))
    for variable in filter(None, (x.produced_by("variable") for x in op.operands)):
        weight = program.weights.get(variable.attributes["op_name"])
        if weight is not None and weight.dtype in (FLOAT32, FLOAT64) and not _is_layer(op):
            yield from [weight.dtype] * _has_denormal(weight, weight.dtype)


def _is_layer(op: Op | None) -> bool:
    """Trained weights often hold denormal numbers, lost among the other terms of a sum."""
    if op is None or op.has(Trait.RESHAPE):  # A bias is reshaped to broadcast.
        return op is not None and all(map(_is_layer, op.result.users))
    return op.name in ("conv", "matmul", "normalization") or _adds_bias(op)


def _adds_bias(op: Op) -> bool:
    """Whether it adds one value for each channel to a layer's result."""
    if op.name != "add":
        return False
    x, bias = op.operands
    rank = bias.type.rank
    if not 0 < rank < x.type.rank or bias.type.shape != (x.type.shape[-rank], *[1] * (rank - 1)):
        return False
    x = unreshaped(x)
    while (earlier := x.produced_by("add")) and is_constant(unreshaped(earlier.operands[1])):
        x = unreshaped(earlier.operands[0])
    # An int8 layer casts its sums, and scales them.
    if (scaling := x.produced_by("mul")) and (cast := scaling.operands[0].produced_by("cast")):
        x = cast.operands[0]
    return x.produced_by(Trait.CONTRACTION, *DECONVOLUTIONS) is not None


def _has_denormal(numbers: Array, dtype: DType) -> bool:
    sizes, limits = np.abs(numbers), np.finfo(dtype)
    return bool(((sizes >= limits.smallest_subnormal) & (sizes < limits.tiny)).any())
