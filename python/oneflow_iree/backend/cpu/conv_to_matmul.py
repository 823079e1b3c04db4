"""Turns convolutions into matmuls, which IREE tiles and vectorises far better."""

from __future__ import annotations

import math

from oneflow_iree.backend.cpu.windows import is_depthwise
from oneflow_iree.ir import Value
from oneflow_iree.ir.sizes import product
from oneflow_iree.ir.types import DYNAMIC
from oneflow_iree.ops.convolutions import WINDOW
from oneflow_iree.transforms.registry import Pass, Stage
from oneflow_iree.transforms.rewrite import Rewriter

PASS = Pass(
    "conv-to-matmul",
    "Rewrite channels-last convolutions, except depthwise ones, as im2col and a matmul.",
    (Stage.CPU, 30),
)

_MATMUL_FOR = {"conv": "matmul", "integer_conv": "integer_matmul"}


@PASS.rule(*_MATMUL_FOR)
def convolve_by_matmul(rewriter: Rewriter) -> None:
    op = rewriter.op
    x, weight, *bias = op.operands
    result, groups = op.result.type, op.attributes["groups"]
    if op.attributes["data_format"] != "channels_last" or is_depthwise(op) or x.type.is_empty:
        return
    # A reshape can infer only one size that has no formula, which must be the count of pixels.
    shape = x.type.shape
    can_infer = weight.type.is_static and shape[-1] != DYNAMIC and shape.count(DYNAMIC) <= 1
    if not (can_infer or (x.type.has_known_sizes and weight.type.has_known_sizes)):
        return
    filters, *kernel, group_channels = weight.type.sizes
    pixels = product(result.sizes[:-1]) if result.has_known_sizes else DYNAMIC
    taps, group_filters = math.prod(kernel), filters // groups

    matmul = _MATMUL_FOR[op.name]
    patches = _patches(rewriter, x)
    if groups == 1:
        rows = rewriter.reshape(patches, [pixels, taps * group_channels])
        columns = rewriter.reshape(weight, [filters, taps * group_channels])
        sums_type = result.with_shape(pixels, filters)
        sums = rewriter.add(matmul, [rows, columns], sums_type, transpose_b=True)
    else:
        by_pixel = rewriter.reshape(patches, [pixels, taps, groups, group_channels])
        by_group = rewriter.transpose(by_pixel, [2, 0, 1, 3])
        rows = rewriter.reshape(by_group, [groups, pixels, taps * group_channels])
        columns = rewriter.reshape(weight, [groups, group_filters, taps * group_channels])
        sums_type = result.with_shape(groups, pixels, group_filters)
        sums = rewriter.add(matmul, [rows, columns], sums_type, transpose_b=True)
        sums = rewriter.transpose(sums, [1, 0, 2])
    output = rewriter.reshape(sums, result.sizes)
    if bias:
        output = rewriter.add("add", [output, *bias], result)
    rewriter.replace(output)


def _patches(rewriter: Rewriter, x: Value) -> Value:
    window = {name: rewriter.op.attributes[name] for name in WINDOW}
    if {*window["kernel_size"], *window["strides"]} == {1} and not any(window["padding_before"]):
        return x
    shape = (*rewriter.op.result.type.sizes[:-1], *window["kernel_size"], x.type.sizes[-1])
    return rewriter.add("im2col", [x], x.type.with_shape(*shape), **window)
