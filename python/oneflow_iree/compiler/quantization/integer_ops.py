"""Writes one matmul or convolution in int8, from float32 inputs to a float32 result."""

from __future__ import annotations

import numpy as np

from oneflow_iree.compiler.quantization.editing import Editor
from oneflow_iree.compiler.quantization.layers import Layer, summed_axis
from oneflow_iree.compiler.quantization.plans import Plan
from oneflow_iree.ir.records import OpRecord
from oneflow_iree.ir.types import FLOAT32, INT8, INT32, Array

_SMALLEST_PEAK = 1e-30
_MOST_LOST = 0.1
"""Of the norm of one sample, beyond the limits."""


def write_in_int8(
    editor: Editor, op: OpRecord, layer: Layer, plan: Plan, finite: set[str] | None
) -> str:
    """Inputs are checked for their range, and join the set `finite`. With None, nothing is."""
    editor.source = op.source
    integers, peaks = [], None
    for operand, grid, (low, high) in zip(layer.activations, plan.grids, plan.limits, strict=True):
        x = op.operands[operand]
        multiplier = _along(1 / grid.steps, summed_axis(op, operand), editor.types[x].rank)
        operands = [x, _floats(editor, f"{layer.name}#multiplier{operand}", multiplier)]
        check_finite = finite is not None and x not in finite
        if layer.has_probabilities and operand == 0:  # These cannot leave their range.
            peaks = _row_maxima(editor, x)
            operands[0] = editor.map("broadcast_div", x, peaks)
        elif finite is not None:
            limits = {"low": low, "high": high, "share": _MOST_LOST, "check_finite": check_finite}
            operands[0] = editor.add("check_range", operands, editor.types[x], **limits)
            check_finite = False
        given = {"zero_point": grid.zero_point, "check_finite": check_finite}
        integers.append(editor.add("quantize", operands, editor.types[x].with_dtype(INT8), **given))
        if finite is not None:
            finite.add(x)
    if layer.weight is None:
        result = _product(editor, op, layer, plan, *integers)
        return editor.map("broadcast_mul", result, peaks) if peaks else result
    write = _convolution if layer.weight.is_kernel else _linear
    return write(editor, op, layer, plan, *integers)


def _row_maxima(editor: Editor, x: str) -> str:
    rows = editor.types[x]
    column = rows.with_shape(*rows.sizes[:-1], 1)
    largest = editor.add("reduce_max", [x], column, axis=(rows.rank - 1,), keepdims=True)
    return editor.map("clip_by_scalar_min", largest, floating_min=_SMALLEST_PEAK)


def _product(editor: Editor, op: OpRecord, layer: Layer, plan: Plan, a: str, b: str) -> str:
    transposes = {name: op.attributes[name] for name in ("transpose_a", "transpose_b")}
    sums = _sums(editor, op, "integer_matmul", [a, b], **transposes)
    if zero_point := plan.grids[0].zero_point:
        floats = editor.types[b].with_dtype(FLOAT32)
        sizes = list(floats.sizes)
        axis = summed_axis(op, 1) % floats.rank
        del sizes[axis]
        *batch, columns = sizes
        widened = editor.add("cast", [b], floats, dtype=FLOAT32)
        totals = editor.add("reduce_sum", [widened], floats.with_shape(*sizes), axis=(axis,))
        shift = editor.map("scalar_mul", totals, has_float_operand=True, float_operand=-zero_point)
        sums = editor.map("broadcast_add", sums, editor.reshape(shift, [*batch, 1, columns]))
    return editor.map("broadcast_mul", sums, _floats(editor, f"{layer.name}#scale", plan.scale))


def _linear(editor: Editor, op: OpRecord, layer: Layer, plan: Plan, x: str) -> str:
    assert layer.weight
    assert plan.weight is not None
    weight = editor.variable(f"{layer.name}#int8", plan.weight)
    *batch, outputs, _ = plan.weight.shape
    if layer.weight.operand:
        operands, shape = [x, weight], [*batch, 1, outputs] if batch else [outputs]
        transposes = {"transpose_a": op.attributes["transpose_a"], "transpose_b": True}
    else:
        operands, shape = [weight, x], [*batch, outputs, 1]
        transposes = {"transpose_b": op.attributes["transpose_b"]}
    sums = _sums(editor, op, "integer_matmul", operands, **transposes)
    return _rescaled(editor, layer, plan, sums, shape)


def _convolution(editor: Editor, op: OpRecord, layer: Layer, plan: Plan, x: str) -> str:
    assert plan.weight is not None
    axis, padding = summed_axis(op, 0), op.attributes["padding_before"]
    if any(padding):  # with what stands for 0
        amounts = (0, *padding, 0) if axis == -1 else (0, 0, *padding)
        sizes = (size + 2 * n for size, n in zip(editor.types[x].sizes, amounts, strict=True))
        given = {"padding_before": amounts, "padding_after": amounts}
        padded = editor.types[x].with_shape(*sizes)
        x = editor.add(
            "pad", [x], padded, **given, integral_constant_value=plan.grids[0].zero_point
        )
    weight = editor.variable(f"{layer.name}#int8", np.moveaxis(plan.weight, -1, axis))
    attributes = op.attributes | {"padding_before": (0,) * len(padding)}
    sums = _sums(editor, op, "integer_conv", [x, weight], **attributes)
    rank = plan.weight.ndim
    result = _rescaled(editor, layer, plan, sums, list(_along(plan.scale, axis, rank).shape))
    for bias in op.operands[2:]:
        result = editor.map("bias_add", result, bias, axis=axis % rank)
    return result


def _sums(editor: Editor, op: OpRecord, name: str, operands: list[str], **given: object) -> str:
    result = editor.types[op.results[0]]
    sums = editor.add(name, operands, result.with_dtype(INT32), **given)
    return editor.add("cast", [sums], result, dtype=FLOAT32)


def _rescaled(editor: Editor, layer: Layer, plan: Plan, sums: str, shape: list[int]) -> str:
    assert plan.offset is not None
    scale = _floats(editor, f"{layer.name}#scale", plan.scale.reshape(shape))
    offset = _floats(editor, f"{layer.name}#offset", plan.offset.reshape(shape))
    return editor.map("broadcast_add", editor.map("broadcast_mul", sums, scale), offset)


def _along(values: Array, axis: int, rank: int) -> Array:
    """One value, or a vector shaped to broadcast along an axis."""
    return values.reshape(-1, *[1] * (rank - 1 - axis % rank)) if values.ndim else values


def _floats(editor: Editor, name: str, values: Array) -> str:
    return editor.variable(name, np.asarray(values, FLOAT32))
