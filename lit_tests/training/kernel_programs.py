# Which kernels a backward pass gets, and its results with other tiles or with a kernel off.
# REQUIRES: oneflow, host-cpu, slow-cases
# RUN: %pytest -o pythonpath=%S/Inputs %s

import functools
from types import SimpleNamespace

import pytest
from training_kernel_cases import CASES

from oneflow_iree.backend.cpu import KERNELS
from oneflow_iree.checks.compare import OP_TOLERANCE, compare
from oneflow_iree.compiler import driver, to_program
from oneflow_iree.compiler.config import Config
from oneflow_iree.frontend import to_tensor
from oneflow_iree.runtime.executable import Executable
from oneflow_iree.testing.inputs import generator_for, named_axes, with_values
from oneflow_iree.toolchain import find_toolchain
from oneflow_iree.toolchain.target import VectorUnit
from oneflow_iree.transforms import Stage, pipeline, run_passes

UNITS = {"avx512": VectorUnit(16, 32), "avx2": VectorUnit(8, 16), "neon": VectorUnit(4, 32)}
CASE_OF_KERNEL = {
    "data-gradient-kernel": "conv/strided",
    "filter-gradient-kernel": "conv/groups",
    "winograd-gradient-kernel": "conv/winograd",
    "depthwise-data-gradient-kernel": "depthwise/strided",
    "depthwise-filter-gradient-kernel": "depthwise/dilated",
    "max-pool-gradient-kernel": "max_pool/ties",
    "batch-norm-kernel": "block/relu",
    "batch-norm-gradient-kernel": "norm/ragged",
}


def inputs_of(name):
    _, _, inputs, options = CASES[name]
    return with_values(inputs, generator_for(name), options.get("sizes", [{}])[-1])


@functools.cache
def portable(name):
    _, program, inputs, _ = CASES[name]
    dynamic = {index: axes for index, axes in named_axes(inputs, None).items() if axes}
    graph = to_program(program, *inputs_of(name), dynamic=dynamic)
    return run_passes(graph, pipeline(Stage.CLEANUP, Stage.FUSION))


def optimized(name, unit="avx2", disable=()):
    target = SimpleNamespace(vector_unit=UNITS[unit])
    return run_passes(portable(name), pipeline(Stage.CPU), target, disable=disable)


def names(graph):
    return {op.name for op in graph.ops()}


def assert_matches_eager(name, graph):
    options, inputs = Config(find_toolchain(), optimize=True), inputs_of(name)
    lowered = driver.lower([graph], options)
    module = Executable(options.connection, driver.compile(lowered, options), lowered.parameters)
    found = module.call(graph.name, inputs, graph.output_types)
    for actual, expected in zip(found, CASES[name][1](*map(to_tensor, inputs)), strict=True):
        assert compare(actual, expected.numpy(), OP_TOLERANCE).problem is None


@pytest.mark.parametrize("name", CASES)
def test_kernels(name):
    for unit in UNITS:
        assert names(optimized(name, unit)) >= set(CASES[name][0])


@pytest.mark.parametrize("activation", ["relu", "hardtanh"])
def test_a_block_stays_channels_last_and_its_masks_end_in_kernels(activation):
    graph = optimized(f"block/{activation}")
    masks = [op for op in graph.ops() if f"{activation}_grad" in op.attributes.get("post_ops", ())]
    moved = [op for op in graph.ops() if op.name == "transpose" and 19 in op.result.type.shape]
    assert (len(masks), moved) == (2, [])
    assert "where" not in names(graph)


@pytest.mark.parametrize("unit", ["avx2", "neon"])
@pytest.mark.parametrize(
    "name", ["conv/winograd", "block/relu", "depthwise/strided", "max_pool/ties"]
)
def test_results(name, unit):
    """LLVM splits or widens vectors to suit the host, so any unit's tiles run here."""
    assert_matches_eager(name, optimized(name, unit))


@pytest.mark.parametrize(("kernel", "name"), CASE_OF_KERNEL.items())
def test_a_kernel_can_be_turned_off(kernel, name):
    graph = optimized(name, disable=[kernel])
    assert KERNELS[kernel].op in names(optimized(name)) - names(graph)
    assert_matches_eager(name, graph)
