"""Layers in int8, with the sums that NumPy gives."""

from types import SimpleNamespace

import numpy as np

from oneflow_iree.compiler import driver
from oneflow_iree.compiler.config import Config
from oneflow_iree.ir import Builder, Graph, Region
from oneflow_iree.ir.types import FLOAT32, INT8, INT32, TensorType
from oneflow_iree.runtime.devices import find_device
from oneflow_iree.toolchain import find_toolchain
from oneflow_iree.transforms import Stage, pipeline, run_passes

# The input, the weight, then the stride, the padding and the groups of a convolution.
PACKED = {
    "linear": ((2, 7, 38), (21, 38)),
    "four_filters": ((1, 2), (4, 2)),
    "conv": ((2, 9, 8, 6), (19, 3, 3, 6), 2, 1, 1),
    "groups": ((1, 5, 6, 8), (10, 2, 3, 4), 1, 2, 2),
    "odd_terms": ((3, 5), (8, 5)),
    "odd_channels": ((1, 5, 5, 3), (8, 3, 3, 3), 1, 1, 1),
    "long_sum": ((9, 1000), (70, 1000)),
    "many_rows": ((403, 8), (35, 8)),
    "whole_sets": ((2, 9, 8, 16), (19, 3, 3, 16), 2, 1, 1),
    "strided_pixels": ((1, 9, 8, 8), (4, 1, 1, 8), 2, 0, 1),
    "groups_of_sets": ((1, 5, 6, 16), (10, 2, 3, 8), 1, 2, 2),
}
LEFT_TO_IREE = {
    "three_filters": ((3, 4), (3, 4)),
    "odd_groups": ((1, 5, 5, 6), (8, 3, 3, 3), 1, 1, 2),
    "depthwise": ((1, 5, 5, 8), (8, 3, 3, 1), 1, 1, 8),
}
ZERO_POINT = -128


def convolved(x, weight, stride, groups):
    windows = np.lib.stride_tricks.sliding_window_view(x, weight.shape[1:3], (1, 2))
    pairs = zip(np.split(windows, groups, 3), np.split(weight, groups), strict=True)
    sums = [np.einsum("nhwcij,fijc->nhwf", a[:, ::stride, ::stride], b) for a, b in pairs]
    return np.concatenate(sums, -1)


def with_load(rng, shape, load):
    """Weights in which each set of four has that sum, or one of each sign."""
    sets = (*shape[:-1], -(-shape[-1] // 8), 2)
    sizes = rng.multinomial(128, [0.25] * 4, sets) * rng.choice([-1, 1], (*sets, 1))
    sizes[0, ..., 0, :] = 127, -128, 1, 0
    sizes.reshape(-1, 4)[-1] = 40, 40, 40, load - 120
    in_order = sizes.reshape(*sets, 2, 2).swapaxes(-2, -3)
    return in_order.reshape(*shape[:-1], -1)[..., : shape[-1]]


def layers(cases, load=None):
    """One program for all the cases, with its inputs and its results."""
    body = Region(TensorType(shape, INT8) for shape, *_ in cases.values())
    rng, weights, inputs, results = np.random.default_rng(0), {}, [], []

    def add(op, operands, shape, dtype, /, **attributes):
        return Builder(body).add(op, operands, TensorType(shape, dtype), **attributes)

    for index, (case, (shape, weight_shape, *window)) in enumerate(cases.items()):
        values = [rng.integers(-128, 128, each) for each in (shape, weight_shape)]
        for array in values:
            array.flat[:2] = -128  # the one pair whose sum overflows int16
        if load:
            values[0][rng.random(shape) < 0.7] = 127
            values[1] = with_load(rng, weight_shape, load)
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


def check_sums(unit, device=None, load=None):
    """Gives the instruction of each case."""
    program, inputs, expected = layers(PACKED, load)
    tuned = run_passes(program, pipeline(Stage.CPU), SimpleNamespace(vector_unit=unit))
    assert len(kernels_in(tuned)) == len(PACKED)
    config = Config(find_toolchain(), device=find_device(device), passes=())
    check_exact(driver.run(tuned, inputs, config), expected)
    kernels = (op for op in tuned.ops() if op.name.startswith("packed_"))
    return {case: op.attributes["dot_product"] for case, op in zip(PACKED, kernels, strict=True)}


def check_exact(results, expected):
    for found, sums in zip(results, expected, strict=True):
        np.testing.assert_array_equal(found, sums.astype(FLOAT32), strict=True)
