# REQUIRES: oneflow
# RUN: %pytest %s
"""What can be told of CUDA's code without a GPU."""

import re

import pytest

from oneflow_iree.checks.compare import OP_TOLERANCE, compare
from oneflow_iree.checks.known_bugs import Reproducer
from oneflow_iree.compiler import driver
from oneflow_iree.compiler.config import Config
from oneflow_iree.ir.types import TensorType
from oneflow_iree.runtime.devices import Device
from oneflow_iree.support.errors import CompilerError
from oneflow_iree.toolchain import find_toolchain

OF_DYNAMIC_LENGTH = pytest.mark.xfail(
    find_toolchain().version == "20241104.1068",
    reason="its CUDA backend makes an arith.extui from i64 to i32",
    raises=CompilerError,
    strict=True,
)


def for_cuda(*disable):
    return Config(find_toolchain(), disable=disable, device=Device("x", target="cuda"))


def ptx(program, *disable):
    config = for_cuda(*disable)
    module = driver.compile(Reproducer.of(program).lower(config), config)
    return module.decode(errors="replace")


@pytest.mark.parametrize(
    "program",
    [
        pytest.param('lambda x=f32(4, "n"): x.softmax(1)', marks=OF_DYNAMIC_LENGTH),
        "lambda x=f32(4, 4096): x / x.sum(1, keepdim=True)",
        pytest.param('lambda x=f32(2, "m", "n"), y=f32(2, "n", 8): x @ y', marks=OF_DYNAMIC_LENGTH),
        "lambda x=f32(100003): (m := (x == x.max()).float()) / m.sum()",
        "lambda x=f32(1, 2, 1, 5): F.adaptive_avg_pool2d(x, (2, 5))",
        'lambda x=f32("n", 10, 16): F.layer_norm(x, (16,))',
        "lambda x=f32(2, 3, 1, 1): F.adaptive_avg_pool2d(x, (2, 3))",
    ],
)
def test_a_reduction_compiles_and_its_linalg_is_right_on_a_cpu(program):
    assert ".entry" in ptx(program, "dynamic-fusion")
    case, cpu = Reproducer.of(program), Config(find_toolchain(), False, device=Device("cpu"))
    lowered = case.lower(for_cuda())
    executable = driver.load(driver.compile(lowered, cpu), lowered, cpu)
    (found,) = executable.call(case.graph.name, case.inputs, [TensorType.of(*case.expected)])
    assert not compare(found, *case.expected, OP_TOLERANCE).problem


def test_arithmetic_is_rounded_as_on_a_cpu():
    program = "lambda x=f32(8): (x.sqrt(), x.rsqrt(), x**0.5, 1 / x, x / (x + 1), x.exp(), x.log(), x.sin())"
    inexact = re.compile(r"\w+\.(?:approx|full|ftz)")
    assert not inexact.findall(ptx(program))
    assert "sqrt.approx" in inexact.findall(ptx(program, "approximate-root"))
