# Which ops of a program are layers, what they are called, and what keeps one in float.
# REQUIRES: oneflow
# RUN: %pytest %s
import numpy as np
import oneflow as flow
import oneflow.nn.functional as F
import pytest
from oneflow import nn

import oneflow_iree as ofi
from oneflow_iree.compiler import to_program
from oneflow_iree.transforms import Stage, pipeline, run_passes
from oneflow_iree.transforms.quantization.layers import find_layers
from oneflow_iree.transforms.quantization.plans import Calibration, plan_for

X = np.random.default_rng(0).uniform(-1, 1, (4, 4)).astype(np.float32)


def layers_of(program, *inputs):
    return find_layers(run_passes(to_program(program, *inputs), pipeline(Stage.CLEANUP)))


@pytest.mark.parametrize(
    ("product", "is_attention"),
    [
        (lambda p, v: p @ v, True),
        (lambda p, v: p.reshape(2, 2, 4).transpose(0, 1) @ v, True),
        (lambda p, v: v @ (p * 2), True),
        (lambda p, v: p.cumsum(0) @ v, False),
    ],
)
def test_both_matmuls_of_attention_stay_in_float(product, is_attention):
    layers = layers_of(lambda x, v: product((x @ x / 2 + v).softmax(-1), v), X, X)
    assert ["attention" in layer.obstacle for layer in layers] == [is_attention] * 2


@pytest.mark.parametrize(
    ("program", "obstacle"),
    [
        (lambda x: x @ x, ""),
        (lambda x: x.double() @ x.double(), "it is float64, not float32"),
        (lambda x: F.conv2d(x[None, None], x[None, None]), "its weight is computed"),
        (lambda x: x @ flow.tensor(X * np.inf), "its weight is empty or not finite"),
    ],
)
def test_obstacles(program, obstacle):
    assert [layer.obstacle for layer in layers_of(program, X)] == [obstacle]


@pytest.mark.parametrize("length", [131_071, 131_072])
@pytest.mark.parametrize("is_weight", [False, True])
def test_the_longest_sum(length, is_weight):
    rows = np.ones((2, length), np.float32)
    weight = flow.tensor(rows.T)
    (layer,) = layers_of(lambda x, y: x @ (weight if is_weight else y), rows, rows.T.copy())
    assert ("overflow" in layer.obstacle) == (length > 131_071)


@pytest.mark.parametrize(("low", "high"), [(-2, -1), (-1, 0), (0, 0), (0, 1)])
def test_only_zeros_have_no_range(low, high):
    assert Calibration(((low, high),), "", None).has_no_range == (low == high)


def test_a_tied_weight_is_named_for_the_module_that_multiplies():
    tied = nn.Sequential(nn.Embedding(5, 4), nn.Linear(4, 5))
    tied[1].weight = tied[0].weight
    assert [layer.name for layer in layers_of(tied.eval(), np.int64([1, 2]))] == ["1"]


def test_either_operand_may_be_transposed():
    weight, x = flow.tensor(X[:3]), X[:3, :2]

    def program(x):
        return flow.matmul(x, weight, transpose_a=True), flow.matmul(weight, x, transpose_a=True)

    model = ofi.quantize(program, [(x,)])
    assert model.mlir("optimized").count("oneflow.integer_matmul") == 2
    for found, exact in zip(model(x), (x.T @ X[:3], X[:3].T @ x), strict=True):
        np.testing.assert_allclose(found, exact, atol=0.03)


@pytest.mark.parametrize(("low", "zero_point"), [(0, -128), (0.5, -128), (-0.5, 0)])
def test_an_operand_that_is_never_negative_gets_all_256_steps(low, zero_point):
    (layer,) = layers_of(flow.matmul, X, X)
    plan = plan_for(layer, Calibration(((low, 2), (-1, 1)), "", None), refine=True)
    assert plan.grids[0].zero_point == zero_point
