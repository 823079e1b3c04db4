# REQUIRES: oneflow
# RUN: env PYTHONPATH=%S/Inputs %pytest %s
import numpy as np
import pytest
from spellings import FUSED, KEPT

from oneflow_iree.compiler import to_program
from oneflow_iree.testing.inputs import with_values
from oneflow_iree.transforms import Stage, pipeline, run_passes
from oneflow_iree.transforms.differentiate import backward_graph

OURS = {"gather_scatter_add", "scaled_gather_scatter_add", "dim_scatter_largest"}


def optimized(program, *inputs):
    captured = to_program(program, *with_values(inputs, np.random.default_rng(0)))
    return run_passes(captured, pipeline(Stage.CLEANUP, Stage.FUSION)).ops()


@pytest.mark.parametrize("name", FUSED)
def test_fused(name):
    names = [op.name for op in optimized(*FUSED[name])]
    assert len(OURS.intersection(names)) == 1
    assert not {"expand", "arg_sort", "dim_gather", "div"}.intersection(names)


@pytest.mark.parametrize("name", KEPT)
def test_kept(name):
    assert OURS.isdisjoint(op.name for op in optimized(*KEPT[name]))


@pytest.mark.parametrize("name", ["expanded_index", "heads", "from_the_end"])
def test_the_backward_pass_is_fused_too(name):
    program, *inputs = FUSED[name]
    captured = to_program(program, *with_values(inputs, np.random.default_rng(0)))
    backward = backward_graph(captured, [0], [0], [])
    names = [op.name for op in run_passes(backward, pipeline(Stage.CLEANUP, Stage.FUSION)).ops()]
    assert len(OURS.intersection(names)) == 1
    assert not {"dim_gather", "gather", "gather_nd", "scatter_nd"}.intersection(names)
