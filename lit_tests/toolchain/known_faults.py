# RUN: %pytest %s
"""The trials that find a toolchain's faults. The workarounds are in ops/compositions.py."""

import shlex

import numpy as np
import pytest

import oneflow_iree as ofi
import oneflow_iree.ops
from oneflow_iree.backend.iree import faults
from oneflow_iree.ir.parser import parse_graph
from oneflow_iree.toolchain import find_toolchain

OLD = (
    "MASKED_EXTREMES",
    "UNUSED_ARGUMENT",
    "GATHER_FROM_SLICE",
    "MULTI_USE_FUSION",
    "TRANSPOSE_PAST_SLICE",
)
ALL = (*OLD, "PACKING_OF_MERGED_BATCHES", "SLICE_OF_PARAMETER")
FAULTS_OF = {
    # It rejects the fourth trial, since it has no optimisation levels.
    "20241104.1068": (*OLD[:4], "SLICE_OF_PARAMETER"),
    "3.8.0": (*OLD, "SLICE_OF_PARAMETER"),
    "3.11.0": (
        "MASKED_EXTREMES",
        "MULTI_USE_FUSION",
        "PACKING_OF_MERGED_BATCHES",
        "SLICE_OF_PARAMETER",
    ),
    "3.13.0": ("PACKING_OF_MERGED_BATCHES",),
    "3.14.0": ("PACKING_OF_MERGED_BATCHES",),
}

IGNORES_AN_INPUT = """
func.func @f(%x: tensor<2xf32>, %y: tensor<2xf32>) -> tensor<2xf32> {
  %0 = "oneflow.relu"(%y) : (tensor<2xf32>) -> tensor<2xf32>
  return %0 : tensor<2xf32>
}"""


@pytest.fixture
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("ONEFLOW_IREE_CACHE", str(tmp_path / "cache"))


def wrap(folder, on_trial=":"):
    """The toolchain under test, which logs each run of a trial after the given shell command."""
    log = shlex.quote(str(folder / "log"))
    hook = f'[ "$2" = --module=module ] && {{ echo tried >> {log}; {on_trial}; }}'
    for name, line in {"iree-compile": ":", "iree-run-module": hook}.items():
        real = shlex.quote(str(find_toolchain().program(name)))
        (folder / name).write_text(f'#!/bin/sh\n{line}\nexec {real} "$@"\n')
        (folder / name).chmod(0o755)


def has_fault(folder):
    return faults.is_present(faults.UNUSED_ARGUMENT, find_toolchain(folder))


@pytest.mark.parametrize("name", ALL)
def test_each_trial_has_the_result_that_is_known_of_this_release(name, tmp_path):
    wrap(tmp_path)
    real = find_toolchain()
    found = faults.is_present(getattr(faults, name), real)
    assert faults.is_present(getattr(faults, name), find_toolchain(tmp_path)) == found
    if real.version in FAULTS_OF:
        assert found == (name in FAULTS_OF[real.version])


def test_a_trial_is_made_once_for_each_build(tmp_path, empty_cache):
    wrap(tmp_path, on_trial="echo 1xi32=7; exit")
    assert not has_fault(tmp_path)
    assert not has_fault(tmp_path)
    assert (tmp_path / "log").read_text() == "tried\n"
    wrap(tmp_path, on_trial="kill -SEGV $$")
    assert has_fault(tmp_path)


def test_a_trial_is_made_again_after_the_linker_is_rebuilt(tmp_path, empty_cache):
    wrap(tmp_path, on_trial="echo 1xi32=7; exit")
    for build in ("first", "second"):
        (tmp_path / "iree-lld").write_text(build)
        assert not has_fault(tmp_path)
    assert (tmp_path / "log").read_text() == "tried\ntried\n"


def test_a_trial_that_cannot_be_made_counts_as_the_fault(tmp_path):
    wrap(tmp_path)
    (tmp_path / "iree-run-module").unlink()
    assert has_fault(tmp_path)


@pytest.mark.parametrize(("on_trial", "barriers"), [("echo 1xi32=7; exit", 0), ("exit 1", 2)])
def test_only_a_toolchain_with_the_fault_gets_the_workaround(tmp_path, on_trial, barriers):
    wrap(tmp_path, on_trial)
    model = ofi.compile(parse_graph(IGNORES_AN_INPUT, "f.mlir"), toolchain=tmp_path)
    assert model.mlir("linalg").count("util.optimization_barrier") == barriers
    if barriers:
        assert model(np.float32([5, 6]), np.float32([-1, 2])).tolist() == [0, 2]
