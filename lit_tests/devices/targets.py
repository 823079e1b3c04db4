# REQUIRES: oneflow
# RUN: %pytest %s
"""A model compiles for each target, to that target's own instructions."""

import re
from pathlib import Path

import pytest

from oneflow_iree.cli.main import main
from oneflow_iree.target import TARGET_NAMES

MODEL = f"{Path(__file__).with_name('Inputs') / 'net.py'}:build"
# The ending of IREE's intermediate file, what it must hold, and what it must not.
CODE = {
    "x86-64": (".s", r"mulps\s+%xmm", r"%ymm|vfmadd"),
    "x86-64-avx2": (".s", r"vfmadd\d+ps.*%ymm", r"%zmm"),
    "x86-64-avx512": (".s", r"vfmadd\d+ps.*%zmm", None),
    "aarch64": (".s", r"fmla\s+v\d+\.4s", r"ptrue"),
    "riscv64": (".s", r"fm(add|ul)\.s\s+f", r"__mulsf3@plt"),
    "cuda": (".ptx", r"\.target sm_60", None),
    "cuda:sm_80": (".ptx", r"\.target sm_80", r"tf32"),
    "vulkan": (".spirv.mlir", r"spirv\.EntryPoint \"?GLCompute", None),
    "metal": (".metal", r"kernel void", None),
}


def test_no_target_is_left_out():
    assert {*TARGET_NAMES} - {*CODE} == {"host", "vmvx"}  # Other tests run those.


@pytest.mark.parametrize("target", CODE)
def test_it_compiles(target, tmp_path, monkeypatch):
    dumps = [f"--iree-hal-dump-executable-{x}-to=." for x in ("intermediates", "binaries")]
    flags = " ".join(f"'{flag[:-1]}{tmp_path}'" for flag in dumps)
    monkeypatch.setenv("ONEFLOW_IREE_DEVICE_X__TARGET", target)
    monkeypatch.setenv("ONEFLOW_IREE_DEVICE_X__FLAGS", flags)
    monkeypatch.setenv("ONEFLOW_IREE_CACHE", str(tmp_path / "cache"))
    assert main(["export", MODEL, "--input=1x3x8x8", "--device=x", "-o", f"{tmp_path}/out"]) == 0
    ending, wanted, unwanted = CODE[target]
    code = "".join(path.read_text() for path in tmp_path.glob(f"*{ending}"))
    assert re.search(wanted, code), [path.name for path in tmp_path.iterdir()]
    assert not (unwanted and re.search(unwanted, code))
