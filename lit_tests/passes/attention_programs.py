# Which fused ops whole programs get, the options that turn the passes off, and accuracy.
# REQUIRES: oneflow
# RUN: %pytest -o pythonpath=%S/../ops/Inputs %s

import numpy as np
import oneflow.nn.functional as F
import pytest
from attention_cases import CASES, Layers, bert

import oneflow_iree as ofi
from oneflow_iree.compiler import driver, to_program
from oneflow_iree.compiler.config import Config
from oneflow_iree.testing.inputs import generator_for, named_axes, with_values
from oneflow_iree.toolchain import find_toolchain
from oneflow_iree.transforms import Stage, pipeline, run_passes

FUSED_OPS = {name for case in CASES for name in case[1]}
MARKS = {
    "pack-qkv": "tensor<24x8xf32>",
    "fuse-attention": "oneflow.attention_",
    "fuse-softmax": "oneflow.masked_softmax",
    "fuse-layer-norm": "oneflow.layer_normalization",
    "fuse-bias-gelu": "oneflow.bias_gelu",
}


@pytest.mark.parametrize("case", CASES, ids=lambda case: case[0])
def test_fused_ops(case):
    name, fused, program, inputs, options = case
    arrays = with_values(inputs, generator_for(name), options.get("sizes", [{}])[-1])
    dynamic = {index: axes for index, axes in named_axes(inputs, None).items() if axes}
    optimized = run_passes(
        to_program(program, *arrays, dynamic=dynamic), pipeline(Stage.CLEANUP, Stage.FUSION)
    )
    assert sorted(op.name for op in optimized.ops() if op.name in FUSED_OPS) == sorted(fused)


def block(q, k, v, dense, x, mask):
    return F.gelu(dense(F.layer_norm(bert(q, k, v, x, mask), (8,))))


BLOCK = Layers(block, [8] * 4, [True] * 4)
INPUTS = [np.random.default_rng(0).standard_normal(x, np.float32) for x in [(2, 5, 8), (2, 5)]]


@pytest.mark.parametrize("disabled", [[], *([name] for name in MARKS), list(MARKS)], ids=str)
def test_each_option_turns_off_its_own_pass(disabled):
    options = Config(find_toolchain(None), optimize=True, disable=disabled)
    text = driver.optimize(to_program(BLOCK, *INPUTS), options).text()
    assert [name for name, mark in MARKS.items() if mark not in text] == disabled


def test_the_attention_ops_take_separate_projections():
    model = ofi.compile(BLOCK, *INPUTS, disable=["pack-qkv"])
    assert MARKS["pack-qkv"] not in model.mlir("optimized")
    assert ofi.verify(BLOCK, *INPUTS, disable=["pack-qkv"]).ok


def test_where_eager_is_no_reference():
    """Its float32 mean is off by much of a small spread, and its softmax hides a NaN."""
    x = np.float32(80_000 + np.random.default_rng(0).random((3, 768)))
    scores = np.float32([[1, np.nan, 2], [0, np.inf, 1]])
    model = ofi.compile(lambda x, s: (F.layer_norm(x, (768,)), (s * 0.3).softmax(-1)), x, scores)
    normalized, weights = model(x, scores)
    wide = np.float64(x)
    exact = (wide - wide.mean(-1, keepdims=True)) / np.sqrt(wide.var(-1, keepdims=True) + 1e-5)
    np.testing.assert_allclose(normalized, exact, atol=1e-5)
    assert np.isnan(weights).all()
