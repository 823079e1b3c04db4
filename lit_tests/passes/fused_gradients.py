# A .mlir file may hold fused ops. Their gradients are those of the programs that they stand for.
# REQUIRES: slow-cases, oneflow
# RUN: %pytest -o 'pythonpath=%S/../ops/Inputs %S/../graphs/Inputs' %s

from dataclasses import replace

import pytest
from attention_cases import CASES
from spellings import FUSED

from oneflow_iree.checks.batch import build_modules
from oneflow_iree.checks.compare import OP_TOLERANCE, problem_of
from oneflow_iree.compiler.config import Config
from oneflow_iree.testing import f32
from oneflow_iree.testing.cases import Case
from oneflow_iree.testing.gradient_truth import GradientCase
from oneflow_iree.testing.gradients import SUFFIX
from oneflow_iree.toolchain import find_toolchain
from oneflow_iree.transforms import Stage, pipeline, run_passes

NAMES = "vit/dynamic interleaved separate time_major softmax/where softmax/swin gelu/approximate"
NAMES += " norm/dynamic norm/row_gamma"


@pytest.mark.parametrize("name", NAMES.split())
def test_attention_and_norms(name):
    _, fused, program, inputs, options = next(x for x in CASES if x[0] == name)
    check(name, fused, program, inputs, options.get("sizes", [{}]), "autograd")


@pytest.mark.parametrize(
    ("name", "fused"),
    [
        ("from_the_end", "gather_scatter_add"),
        ("columns", "gather_scatter_add"),
        ("many_scales", "scaled_gather_scatter_add"),
        ("edges_for_each_graph", "gather_scatter_add"),
    ],
)
def test_messages(name, fused):
    """Eager's `index_add` has no gradient."""
    program, table, *others = FUSED[name]
    check(name, [fused], program, (f32(*table.shape), *others), [{}], "finite differences")


def check(name, fused, program, inputs, sizes, truth):
    case = GradientCase.of(Case(name + SUFFIX, program, inputs, sizes=sizes))
    trace = case.backward.trace
    optimized = run_passes(trace.program, pipeline(Stage.CLEANUP, Stage.FUSION))
    assert {op.name for op in optimized.ops()} >= set(fused)
    graph = replace(case.backward, trace=replace(trace, program=optimized)).graph()
    (module,) = build_modules({name: graph}, Config(find_toolchain(None)))
    for call, expected in zip(case.calls, case.gradients(truth), strict=True):
        actual = module.call(name, [*call.arrays, *call.seeds.values()], call.sizes)
        assert not problem_of(actual, expected, OP_TOLERANCE, None)
