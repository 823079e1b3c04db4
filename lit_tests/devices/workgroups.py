# REQUIRES: oneflow
# RUN: %pytest %s
"""No two threads of a SPIR-V workgroup do the same work. A software driver would hide the race."""

import re
import subprocess

import numpy as np
import oneflow as flow
import pytest

import oneflow_iree as ofi
from oneflow_iree.backend.iree.compilation import compiler_flags, invoke_compiler
from oneflow_iree.backend.iree.options import Options
from oneflow_iree.checks.reduce.portable import compile_commands
from oneflow_iree.toolchain import find_toolchain
from oneflow_iree.toolchain.target import find_target

TOOLCHAIN, VULKAN = find_toolchain(None), find_target("vulkan")
OPTIONS = Options(TOOLCHAIN, VULKAN)
DUMP = "--iree-hal-dump-executable-intermediates-to=."


@pytest.fixture(scope="module")
def linalg():
    """An odd axis gets one thread, and each mix of odd and even gives another workgroup."""
    layer = flow.nn.Conv2d(2, 32, 3, bias=False)
    images = [np.ones((1, 2, *size), np.float32) for size in [(9, 9), (9, 4), (4, 9)]]
    model = ofi.compile(Each(layer), *images, optimize=False, device="cpu")
    return model.mlir("linalg")


class Each(flow.nn.Module):
    def __init__(self, layer):
        super().__init__()
        self.layer = layer

    def forward(self, a, b, c):
        return self.layer(a), self.layer(b), self.layer(c)


def assert_each_axis_has_work(folder):
    shaders = [path.read_text() for path in folder.glob("*.spirv.mlir")]
    assert len(shaders) >= 3
    for shader in shaders:
        sizes = re.search(r'"?LocalSize"?, (\d+), (\d+), (\d+)', shader).groups()
        read = re.findall(r"Load .*LocalInvocationId.*\n.*CompositeExtract .*\[(\d) :", shader)
        assert {str(axis) for axis, size in enumerate(sizes) if size != "1"} <= set(read)


def test_a_compile(linalg):
    with invoke_compiler(linalg, OPTIONS, DUMP) as run:
        assert_each_axis_has_work(run.output.parent)


def test_the_commands_of_a_reproducer(linalg, tmp_path):
    (tmp_path / "input.mlir").write_text(linalg)
    for name, *arguments in compile_commands(OPTIONS, [*compiler_flags(OPTIONS), DUMP]):
        program = TOOLCHAIN.program(name) if name == "iree-compile" else name
        subprocess.run([program, *arguments], cwd=tmp_path, check=True)
    assert_each_axis_has_work(tmp_path)
