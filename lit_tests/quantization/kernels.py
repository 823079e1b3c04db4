# The int8 kernel gives exactly the sums that NumPy does.
# REQUIRES: x86_64
# RUN: %pytest %s

from types import SimpleNamespace

import numpy as np
import pytest

import oneflow_iree as ofi
from oneflow_iree.backend.cpu.registry import PASS
from oneflow_iree.ir import Builder, Graph, Region
from oneflow_iree.ir.types import FLOAT32, INT8, INT32, TensorType
from oneflow_iree.toolchain.target import VectorUnit, host_target
from oneflow_iree.transforms import Stage, pipeline, run_passes

# The input, the weight, then the stride, the padding and the groups of a convolution.
PACKED = {
    "linear": ((2, 7, 38), (21, 38)),
    "four_filters": ((1, 2), (4, 2)),
    "conv": ((2, 9, 8, 6), (19, 3, 3, 6), 2, 1, 1),
    "groups": ((1, 5, 6, 8), (10, 2, 3, 4), 1, 2, 2),
}
LEFT_TO_IREE = {
    "odd_terms": ((3, 5), (8, 5)),
    "three_filters": ((3, 4), (3, 4)),
    "odd_channels": ((1, 5, 5, 3), (8, 3, 3, 3), 1, 1, 1),
    "depthwise": ((1, 5, 5, 8), (8, 3, 3, 1), 1, 1, 8),
}
ZERO_POINT = -128


def convolved(x, weight, stride, groups):
    windows = np.lib.stride_tricks.sliding_window_view(x, weight.shape[1:3], (1, 2))
    pairs = zip(np.split(windows, groups, 3), np.split(weight, groups), strict=True)
    sums = [np.einsum("nhwcij,fijc->nhwf", a[:, ::stride, ::stride], b) for a, b in pairs]
    return np.concatenate(sums, -1)


def layers(cases):
    """One program for all the cases, with its inputs and its results."""
    body = Region(TensorType(shape, INT8) for shape, *_ in cases.values())
    rng, weights, inputs, results = np.random.default_rng(0), {}, [], []

    def add(op, operands, shape, dtype, /, **attributes):
        return Builder(body).add(op, operands, TensorType(shape, dtype), **attributes)

    for index, (case, (shape, weight_shape, *window)) in enumerate(cases.items()):
        values = [rng.integers(-128, 128, each) for each in (shape, weight_shape)]
        for array in values:
            array.flat[:2] = -128  # the one pair whose sum overflows int16
        inputs.append(values[0].astype(INT8))
        weights[case] = values[1].astype(INT8)
        x = body.inputs[index]
        weight = add("variable", (), weight_shape, INT8, op_name=case)
        if window:
            stride, padding, groups = window
            amounts = (0, padding, padding, 0)
            padded = np.pad(values[0], [(n, n) for n in amounts], constant_values=ZERO_POINT)
            sides = {"padding_before": amounts, "padding_after": amounts}
            x = add("pad", (x,), padded.shape, INT8, **sides, integral_constant_value=ZERO_POINT)
            results.append(convolved(padded, values[1], stride, groups))
            given = {"kernel_size": weight_shape[1:3], "strides": (stride, stride)}
            given |= {"dilation_rate": (1, 1), "padding_before": (0, 0), "groups": groups}
            op, given = "integer_conv", given | {"data_format": "channels_last"}
        else:
            results.append(values[0] @ values[1].T)
            op, given = "integer_matmul", {"transpose_b": True}
        sums = add(op, (x, weight), results[-1].shape, INT32, **given)
        body.outputs += [add("cast", (sums,), results[-1].shape, FLOAT32, dtype=FLOAT32)]
    return Graph({"main": body}, weights), inputs, results


def kernels_in(program):
    return [op.name for op in program.ops() if op.name.startswith("packed_")]


def test_the_sums_are_exact():
    program, inputs, expected = layers(PACKED | LEFT_TO_IREE)
    has_kernels = host_target().vector_unit is not None
    assert len(kernels_in(run_passes(program, pipeline(Stage.CPU)))) == len(PACKED) * has_kernels
    for found, sums in zip(ofi.compile(program)(*inputs), expected, strict=True):
        np.testing.assert_array_equal(found, sums.astype(FLOAT32), strict=True)


@pytest.mark.parametrize(("sums_pairs", "count"), [(True, len(PACKED)), (False, 0)])
def test_only_a_processor_that_sums_pairs_gets_the_kernel(sums_pairs, count):
    program, _, _ = layers(PACKED)
    target = SimpleNamespace(vector_unit=VectorUnit(4, 32, sums_pairs))
    assert len(kernels_in(run_passes(program, [PASS.name], target))) == count
