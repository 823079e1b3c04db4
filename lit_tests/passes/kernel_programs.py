# Which kernels whole programs get, and their results with the tiles of other processors.
# REQUIRES: oneflow, host-cpu
# RUN: %pytest -o pythonpath=%S/../ops/Inputs %s

import functools
from types import SimpleNamespace

import numpy as np
import oneflow as flow
import pytest
from kernel_cases import CASES, NARROW

import oneflow_iree as ofi
from oneflow_iree.backend.cpu.post_ops import ACTIVATIONS, BINARY_POST_OPS
from oneflow_iree.checks.compare import OP_TOLERANCE, compare
from oneflow_iree.compiler import driver, to_program
from oneflow_iree.compiler.arguments import Arguments
from oneflow_iree.compiler.config import Config
from oneflow_iree.frontend import EagerProgram
from oneflow_iree.runtime.executable import Executable
from oneflow_iree.testing import f32, seeded
from oneflow_iree.testing.inputs import generator_for, named_axes, with_values
from oneflow_iree.toolchain import find_toolchain
from oneflow_iree.toolchain.target import VectorUnit
from oneflow_iree.transforms import Stage, pipeline, run_passes

UNITS = {"avx512": VectorUnit(16, 32), "avx2": VectorUnit(8, 16), "neon": VectorUnit(4, 32)}
KERNELS = {kernel for kernels, *_ in CASES.values() for kernel in kernels}
ON_EACH_UNIT = (
    *("linear/dynamic", "conv/groups", "max_pool/ceil_mode", "average/many_channels"),
    *("norm/many_workgroups", "attention/wide_heads", "attention/two_masks"),
    *("winograd/ragged", "inverted/strided", "edges/wide_rows", "strided/dynamic"),
)


def last_call(name):
    _, _, inputs, options = CASES[name]
    sizes = options.get("sizes", [{}])[-1]
    return with_values(inputs, generator_for(name), sizes), sizes


@functools.cache
def portable(name):
    _, program, inputs, _ = CASES[name]
    dynamic = {index: axes for index, axes in named_axes(inputs, None).items() if axes}
    return run_passes(
        to_program(program, *last_call(name)[0], dynamic=dynamic),
        pipeline(Stage.CLEANUP, Stage.FUSION),
    )


def optimized(name, unit):
    target = SimpleNamespace(vector_unit=UNITS[unit])
    return run_passes(portable(name), pipeline(Stage.CPU), target)


@pytest.mark.parametrize("name", CASES)
def test_kernels(name):
    for unit in UNITS:
        found = [op.name for op in optimized(name, unit).ops() if op.name in KERNELS]
        assert found == CASES[name][0]


def test_the_epilogues_end_in_their_kernels_and_have_every_step():
    steps = set()
    for name in (name for name in CASES if name.startswith("epilogue/")):
        ops = optimized(name, "avx2").ops()
        (kernel,) = (op for op in ops if op.name not in ("variable", "transpose"))
        steps.update(kernel.attributes["post_ops"])
    assert steps == {*ACTIVATIONS, *BINARY_POST_OPS} - {"relu_grad", "hardtanh_grad"}


@pytest.mark.parametrize("unit", UNITS)
def test_results(unit):
    """LLVM splits or widens vectors to suit the host, so any unit's tiles run here."""
    toolchain = find_toolchain()
    programs = [
        optimized(name, unit).copy(f"case{index}") for index, name in enumerate(ON_EACH_UNIT)
    ]
    options = Config(toolchain, optimize=True)
    lowered = driver.lower(programs, options)
    executable = Executable(
        options.connection, driver.compile(lowered, options), lowered.parameters
    )
    problems = {}
    for index, name in enumerate(ON_EACH_UNIT):
        inputs, sizes = last_call(name)
        given, eager = Arguments.of(inputs, None), EagerProgram.of(CASES[name][1])
        (expected,), _ = eager.run(given.signature.structure, given.arrays)
        types = [x.at(sizes) for x in programs[index].output_types]
        (actual,) = executable.call(f"case{index}", given.arrays, types)
        problems[name] = compare(actual, expected, OP_TOLERANCE).problem
    assert {name: problem for name, problem in problems.items() if problem} == {}


@pytest.mark.parametrize("kind", NARROW)
def test_a_weight_is_kept_in_the_fewest_bits_that_hold_it(kind):
    (*_, layer) = optimized(f"linear/{kind}_weight", "avx2").ops()
    assert layer.attributes["weight_format"] == kind
    assert layer.operands[1].type.dtype.itemsize * 8 == int(kind.lstrip("bfloatin"))


class Branches(flow.nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = flow.nn.ModuleList(flow.nn.Conv2d(16, 16, 1) for _ in range(4))

    def forward(self, x, by_sample):
        first = self.layers[0](x).relu()
        second = self.layers[1](first) * by_sample
        return self.layers[3](self.layers[2](second) + first).mean(), second


@pytest.mark.parametrize(("batch", "parts"), [(1, 1), (10, 5), (17, 1)])
def test_a_large_batch_goes_through_the_layers_in_parts(batch, parts):
    module = seeded(Branches())
    inputs = with_values([f32(batch, 16, 160, 160), f32(batch, 1, 1, 1)], generator_for("parts"))
    model = ofi.compile(module, *inputs)
    assert model.mlir("optimized").count("oneflow.packed_conv") == 4 * parts
    for found, expected in zip(model(*inputs), module(*map(flow.tensor, inputs)), strict=True):
        assert compare(found, expected.numpy(), OP_TOLERANCE).problem is None


def test_an_axis_that_is_only_as_long_as_the_batch_is_not_split():
    layer = seeded(flow.nn.Linear(16, 16))

    def pairwise(x, y):
        return layer(layer(layer(layer(x)) - y.tanh()))

    inputs = with_values([f32(384, 384, 16), f32(384, 16)], generator_for("pairs"))
    expected = pairwise(*map(flow.tensor, inputs)).numpy()
    assert compare(ofi.compile(pairwise, *inputs)(*inputs), expected, OP_TOLERANCE).problem is None


def test_a_long_sum_keeps_its_digits():
    x, tenths = np.ones((2, 200_001), np.float32), flow.full((4, 200_001), 0.1)
    found = ofi.compile(lambda x: flow.nn.functional.linear(x, tenths), x)(x)
    assert compare(found, np.full((2, 4), 20_000.1, np.float32), OP_TOLERANCE).problem is None


@pytest.mark.parametrize("name", ["linear/many_workgroups", "winograd/few_tiles"])
def test_any_number_of_threads_gives_the_same_bits(name, tmp_path):
    inputs, _ = last_call(name)
    ofi.compile(CASES[name][1], *inputs).save(bundle := tmp_path / "model.ofi")
    expected = CASES[name][1](*map(flow.tensor, inputs)).numpy()
    first, *others = (ofi.load(bundle, threads=n)(*inputs) for n in (1, 2, 3, 7, 64))
    assert compare(first, expected, OP_TOLERANCE).problem is None
    assert all((x == first).all() for x in others)
