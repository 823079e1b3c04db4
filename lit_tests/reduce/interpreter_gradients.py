# The localiser runs the gradient ops of convolutions, pools and batch norm on eager's kernels.
# REQUIRES: oneflow, slow
# RUN: %pytest %s

from pathlib import Path

import pytest

from oneflow_iree.checks.compare import OP_TOLERANCE, problem_of
from oneflow_iree.frontend.interpreter import interpret
from oneflow_iree.testing.cases import load_cases
from oneflow_iree.testing.gradient_truth import GradientCase

CASES = {
    "convolutions": "conv2d/groups conv2d/depthwise_strided conv2d/dilation conv1d conv3d",
    "deconvolutions": "deconv2d/oblong deconv2d/output_padding_within_the_dilation",
    "pooling": """max_pool/overlapping max_pool/1d max_pool/3d avg_pool/ceil_mode avg_pool/1d
        avg_pool/3d tf_max_pool/oblong tf_avg_pool/uneven_padding max_unpool_2d/overlapping""",
    "adaptive_pooling": """adaptive_avg_pool1d/uneven adaptive_avg_pool2d/uneven
        adaptive_avg_pool3d/uneven adaptive_max_pool2d/uneven""",
    "normalization": "batch_norm/batch_statistics batch_norm/2d add_relu normalize",
}


@pytest.mark.parametrize("file", CASES)
def test_a_backward_graph_gives_autograds_results(file):
    cases = {x.name: x for x in load_cases(Path(__file__).parents[1] / "ops" / f"{file}.py")}
    for name in CASES[file].split():
        case = GradientCase.of(cases[name])
        graph, (call,), (expected,) = case.graph(), case.calls, case.gradients("autograd")
        values = interpret(graph, [*call.arrays, *call.seeds.values()])
        found = [values[x] for x in graph.body.outputs]
        assert not problem_of(found, expected, OP_TOLERANCE, None), name
