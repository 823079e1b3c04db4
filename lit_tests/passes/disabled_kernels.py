# Each kernel can be turned off alone, and its op's plain form gives the same result.
# REQUIRES: oneflow, host-cpu
# RUN: %pytest -o pythonpath=%S/../ops/Inputs %s

import re

import decoding_cases
import kernel_cases
import numpy as np
import pytest

import oneflow_iree as ofi
from oneflow_iree.backend.cpu import KERNELS
from oneflow_iree.checks.compare import OP_TOLERANCE, compare
from oneflow_iree.cli.main import main
from oneflow_iree.frontend import to_tensor
from oneflow_iree.testing.inputs import generator_for, with_values
from oneflow_iree.toolchain.target import host_target

pytestmark = pytest.mark.skipif(not host_target().vector_unit, reason="this CPU gets no kernels")

CASES = kernel_cases.CASES | {
    "rms": (["row_rms_norm"], *decoding_cases.CASES["rms/odd_row"][1:]),
    "tied": (["panel_rows", "packed_matmul"], *decoding_cases.CASES["tied/float32"][1:]),
}
CASE_OF_KERNEL = {
    "rms-norm-kernel": "rms",
    "tied-embedding-kernel": "tied",
    "matmul-kernel": "linear/last_vector_overlaps",
    "strided-matmul-kernel": "strided/transposed_b",
    "conv-kernel": "conv/pointwise_padded",
    "depthwise-conv-kernel": "max_pool/dilated",
    "max-pool-kernel": "max_pool/dilated",
    "average-pool-kernel": "average/many_channels",
    "layer-norm-kernel": "norm/odd_row",
    "attention-kernel": "attention/one_key",
    "sorted-edges-kernel": "edges/unscaled",
    "winograd-kernel": "winograd/residual",
    "inverted-residual-kernel": "inverted/strips",
}
IN_ITS_PLACE = {
    "winograd-kernel": {"packed_conv"},
    "inverted-residual-kernel": {"packed_conv", "depthwise_conv"},
}


def kernel_ops(model):
    return {x.op for x in KERNELS.values() if f'"oneflow.{x.op}"' in model.mlir("optimized")}


# `training/kernel_programs.py` has the others.
@pytest.mark.parametrize("name", [x for x in KERNELS if not re.search("gradient|batch-norm", x)])
def test_only_that_kernel_is_gone_and_the_result_is_eagers(name):
    usual, program, specs, _ = CASES[CASE_OF_KERNEL[name]]
    inputs = with_values(specs, generator_for(name))
    model = ofi.compile(program, *inputs, disable=[name])
    assert KERNELS[name].op in usual
    assert kernel_ops(model) == set(usual) - {KERNELS[name].op} | IN_ITS_PLACE.get(name, set())
    expected = program(*map(to_tensor, inputs)).numpy()
    assert compare(model(*inputs), expected, OP_TOLERANCE).problem is None


def test_winograd_is_off_with_the_kernel_for_convolutions():
    _, program, specs, _ = CASES["winograd/residual"]
    inputs = with_values(specs, generator_for("off"))
    assert not kernel_ops(ofi.compile(program, *inputs, disable=["conv-kernel"]))


@pytest.mark.parametrize(
    ("flags", "ops"), [([], {"packed_matmul"}), (["--disable", "matmul-kernel"], set())]
)
def test_a_bundle_remembers_it(request, tmp_path, flags, ops):
    source = request.path.parents[1] / "quantization" / "Inputs" / "two_layers.mlir"
    assert main(["compile", str(source), *flags, "-o", str(tmp_path / "m.ofi")]) == 0
    ofi.load(tmp_path / "m.ofi").save(tmp_path / "again.ofi")
    model = ofi.load(tmp_path / "again.ofi")
    assert kernel_ops(model) == ops
    result = model(np.float32([[1, 0, 0], [0, 0, 2]]))
    np.testing.assert_allclose(result, [[-0.25, 1.4], [1.04, -1.96]], rtol=1e-5)
