# The int8 kernel gives exactly the sums that NumPy does.
# REQUIRES: x86_64
# RUN: %pytest -o pythonpath=%S/Inputs %s

from types import SimpleNamespace

import pytest
from integer_layers import LEFT_TO_IREE, PACKED, check_exact, check_sums, kernels_in, layers
from processors import UNITS, processor_with

import oneflow_iree as ofi
from oneflow_iree.backend.cpu.registry import PASS
from oneflow_iree.toolchain.target import VectorUnit
from oneflow_iree.transforms import Stage, pipeline, run_passes


def test_what_the_kernel_leaves_to_iree_is_exact():
    program, inputs, expected = layers(LEFT_TO_IREE)
    assert not kernels_in(run_passes(program, pipeline(Stage.CPU)))
    check_exact(ofi.compile(program)(*inputs), expected)


def test_a_processor_without_a_dot_product_gets_no_kernel():
    target = SimpleNamespace(vector_unit=VectorUnit(4, 32))
    assert not kernels_in(run_passes(layers(PACKED)[0], [PASS.name], target))


@pytest.mark.parametrize("feature", UNITS)
def test_the_sums_are_exact(feature):
    with processor_with(feature) as unit:
        check_sums(unit)


@pytest.mark.parametrize("load", [128, 129])
@pytest.mark.parametrize("feature", ["avx2", "avx512bw"])
def test_only_weights_with_headroom_are_summed_in_int16(feature, load):
    with processor_with(feature) as unit:
        chosen = check_sums(unit, load=load)
    fitting = [case for case, (_, weight, *_) in PACKED.items() if weight[-1] % 8 == 0]
    assert [x for x in chosen if chosen[x] == "pmaddubsw"] == fitting * (load == 128)
