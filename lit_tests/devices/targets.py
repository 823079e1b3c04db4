# REQUIRES: oneflow
# RUN: %pytest %s
"""A model compiles for each target, to that target's own instructions."""

import re
from pathlib import Path

import pytest

from oneflow_iree.cli.main import main
from oneflow_iree.toolchain.target import TARGET_NAMES

MODEL = f"{Path(__file__).with_name('Inputs') / 'net.py'}:build"
MULTIPLY_AND_ADD = """
func.func @f(%x: tensor<64xf32>, %y: tensor<64xf32>) -> tensor<64xf32> {
  %0 = "oneflow.broadcast_mul"(%x, %y) : (tensor<64xf32>, tensor<64xf32>) -> tensor<64xf32>
  %1 = "oneflow.broadcast_add"(%0, %y) : (tensor<64xf32>, tensor<64xf32>) -> tensor<64xf32>
  return %1 : tensor<64xf32>
}"""
# The ending of IREE's intermediate file, what it must hold, and what it must not.
CODE = {
    "x86-64": (".s", r"mulps\s+%xmm", r"%ymm|vfmadd"),
    "x86-64-avx2": (".s", r"vfmadd\d+ps.*%ymm", r"%zmm"),
    "x86-64-avx512": (".s", r"vfmadd\d+ps.*%zmm", None),
    "aarch64": (".s", r"fmla\s+v\d+\.4s", r"ptrue"),
    "x86-64-vnni": (".s", r"vfmadd\d+ps.*%zmm", None),
    "aarch64-dotprod": (".s", r"fmla\s+v\d+\.4s", r"ptrue"),
    "riscv64": (".s", r"fm(add|ul)\.s\s+f", r"__mulsf3@plt"),
    "cuda": (".ptx", r"\.target sm_60", None),
    "cuda:sm_80": (".ptx", r"\.target sm_80", r"tf32"),
    "cuda:sm_90": (".ptx", r"\.target sm_90", r"tf32"),
    "vulkan": (".spirv.mlir", r"spirv\.EntryPoint \"?GLCompute", None),
    "metal": (".metal", r"kernel void", None),
}


def test_no_target_is_left_out():
    assert {*TARGET_NAMES} - {*CODE} == {"host", "vmvx"}  # Other tests run those.


@pytest.fixture
def export(tmp_path, monkeypatch):
    """Gives the exit status, and leaves IREE's intermediate files in `tmp_path`."""

    def export(target, *model):
        dumps = [f"--iree-hal-dump-executable-{x}-to=." for x in ("intermediates", "binaries")]
        flags = " ".join(f"'{flag[:-1]}{tmp_path}'" for flag in dumps)
        monkeypatch.setenv("ONEFLOW_IREE_DEVICE_X__TARGET", target)
        monkeypatch.setenv("ONEFLOW_IREE_DEVICE_X__FLAGS", flags)
        monkeypatch.setenv("ONEFLOW_IREE_CACHE", str(tmp_path / "cache"))
        return main(["export", *model, "--device=x", "-o", f"{tmp_path}/out"])

    return export


@pytest.fixture
def multiply_and_add(tmp_path):
    (tmp_path / "f.mlir").write_text(MULTIPLY_AND_ADD)
    return str(tmp_path / "f.mlir")


def code_in(folder, target):
    return "".join(path.read_text() for path in folder.glob(f"*{CODE[target][0]}"))


@pytest.mark.parametrize("target", CODE)
def test_it_compiles(target, export, tmp_path):
    assert export(target, MODEL, "--input=1x3x8x8") == 0
    _, wanted, unwanted = CODE[target]
    code = code_in(tmp_path, target)
    assert re.search(wanted, code), [path.name for path in tmp_path.iterdir()]
    assert not (unwanted and re.search(unwanted, code))


@pytest.mark.parametrize(
    ("target", "apart"),
    [("cuda", r"mul\.rn\.f32"), ("riscv64", r"fmul\.s"), ("vulkan", "FMul .*no_contraction")],
)
def test_a_multiply_and_an_add_stay_apart(target, apart, export, multiply_and_add, tmp_path):
    assert export(target, multiply_and_add) == 0
    assert re.search(apart, code_in(tmp_path, target))


@pytest.mark.parametrize(
    ("target", "known"),
    [
        ("cuda:sm_99", "sm_90"),
        ("aarch64:cortex-a0", "cortex-a76"),
    ],
)
def test_an_unknown_processor_gets_a_list(target, known, export, multiply_and_add, capfd):
    assert export(target, multiply_and_add) != 0
    error = capfd.readouterr().err
    assert re.search(f"know the processor '{target.partition(':')[2]}'.* among .*{known},", error)
    assert "f.mlir:" not in error
