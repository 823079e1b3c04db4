# `reduce` on linalg from any frontend, and the phase of IREE that makes a result wrong.
# REQUIRES: host-cpu, slow
# RUN: %pytest %s

import json
import shlex
import subprocess

import pytest

from oneflow_iree.toolchain import find_toolchain

MODULE = """
!t = tensor<4x4xf32>
util.global private @w = #flow.parameter.named<"model"::"w"> : !t
func.func @other(%x: tensor<3xf32>) -> tensor<3xf32> {
  %0 = math.absf %x : tensor<3xf32>
  return %0 : tensor<3xf32>
}
func.func @net(%x: !t, %y: !t) -> (!t, !t) {
  %w = util.global.load @w : !t
  %0 = linalg.matmul ins(%x, %w : !t, !t) outs(%y : !t) -> !t
  %1 = math.floor %0 : !t
  %2 = arith.addf %1, %x : !t
  %3 = arith.mulf %2, %2 : !t
  return %3, %0 : !t, !t
}
"""


def reduce(folder, text, *options):
    (folder / "net.mlir").write_text(text)
    command = ["oneflow-iree", "reduce", "net.mlir", "--json", *options]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)


def test_a_crash(faulty, tmp_path):
    done = reduce(tmp_path, MODULE, "--toolchain", faulty("crash", "math.floor"))
    found = json.loads(done.stdout)
    assert (found["ops_before"], found["ops"], found["failure"]["kind"]) == (
        5,
        ["math.floor"],
        "crash",
    )
    assert "@w" not in (tmp_path / "reduced/iree/input.mlir").read_text()


def test_a_wrong_value_that_a_late_phase_makes(tmp_path):
    real, bad = find_toolchain(), tmp_path / "bad"
    bad.mkdir()
    (bad / "iree-run-module").symlink_to(real.program("iree-run-module"))
    # It spoils what it writes once that has been translated to LLVM's dialect.
    (bad / "iree-compile").write_text(
        f'#!/bin/sh\n{shlex.quote(str(real.program("iree-compile")))} "$@" || exit\n'
        'case "$*" in *--compile-to=executable-targets*) sed -i s/intr.floor/intr.ceil/ module.vmfb;; esac\n'
    )
    (bad / "iree-compile").chmod(0o755)
    found = json.loads(reduce(tmp_path, MODULE, "--toolchain", bad, "--base", real.folder).stdout)
    assert found["ops"] == ["math.floor"]
    assert found["notes"] == ["The result is first wrong after IREE's phase 'executable-targets'."]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (MODULE[: MODULE.index("func.func @net")], "nothing to reduce: the module matches"),
        ("func.func @f(", "it is not valid MLIR"),
        ("", "the module has no public function"),
    ],
    ids=["sound", "cut short", "empty"],
)
def test_there_is_nothing_to_reduce(tmp_path, text, message):
    done = reduce(tmp_path, text)
    assert (done.returncode, message in done.stderr) == (2, True)
    assert not (tmp_path / "reduced").exists()
