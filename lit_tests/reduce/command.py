# RUN: %pytest %s
import json
import subprocess
import sys

import numpy as np
import pytest

from oneflow_iree.checks.reduce.failure import failure_of
from oneflow_iree.checks.reduce.reproducers import data_of_test
from oneflow_iree.cli.main import main
from oneflow_iree.ir.parser import parse_graph

# The name of the layer would be a command to lit, were it not escaped.
PROGRAM = """
func.func @f(%x: tensor<3xf32>) -> tensor<3xf32> {
  %a = "oneflow.abs"(%x) : (tensor<3xf32>) -> tensor<3xf32>
  %b = "oneflow.tanh"(%a) : (tensor<3xf32>) -> tensor<3xf32> loc("RUN\\3A false"("/home/me/m.py":3:0))
  return %b : tensor<3xf32>
}
"""
WITH_WEIGHT = """
func.func @f(%x: tensor<3xf32>) -> tensor<3xf32> {
  %w = "oneflow.variable"() {op_name = "w", value = dense<2.5> : tensor<3xf32>} : () -> tensor<3xf32>
  %y = "oneflow.broadcast_add"(%x, %w) : (tensor<3xf32>, tensor<3xf32>) -> tensor<3xf32>
  return %y : tensor<3xf32>
}
"""
WITHOUT_ONEFLOW = [
    sys.executable,
    "-c",
    "import sys; sys.modules['oneflow'] = None; from oneflow_iree.cli.main import main; sys.exit(main())",
]


@pytest.fixture
def reduce(tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "f.mlir").write_text(PROGRAM)

    def run(*words):
        try:
            status = main(["reduce", *map(str, words)])
        except SystemExit as ending:
            status = ending.code
        return status, *capfd.readouterr()

    return run


def test_a_crash_is_reduced_without_oneflow(reduce, faulty, tmp_path):
    toolchain = faulty("crash")
    folder = tmp_path / "reduced/iree"
    folder.mkdir(parents=True)
    earlier = {"input7.npy", "configured.mlir", "configured.mlir.orig", "my notes.mlir"}
    for name in earlier:
        (folder / name).touch()
    command = [*WITHOUT_ONEFLOW, "reduce", "f.mlir", "--toolchain", toolchain, "--json"]
    result = json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)
    assert (result["ops"], result["failure"]["kind"]) == (["tanh"], "crash")
    assert "no results were compared" in result["notes"][0]
    assert earlier & {path.name for path in folder.iterdir()} == {"my notes.mlir"}
    test = (tmp_path / result["test"]).read_text()
    assert test.count("RUN" + ":") == 1
    assert '"m.py":3' in test


def test_a_program_that_runs_needs_oneflow_to_be_judged(reduce):
    done = subprocess.run([*WITHOUT_ONEFLOW, "reduce", "f.mlir"], capture_output=True, check=False)
    assert done.returncode == 2
    assert b"error: OneFlow cannot be imported" in done.stderr


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("f.mlir", "there is nothing to reduce: the program compiles and runs"),
        ("m.ofi", "a bundle is already compiled"),
        ("f.mlir -o f.mlir/out", "f.mlir' is not a writable folder"),
        ("f.mlir --time-limit 0", "not a positive number of seconds"),
        ("f.mlir --time-limit nan", "not a positive number of seconds"),
    ],
)
def test_bad_input(reduce, tmp_path, words, message):
    status, stdout, stderr = reduce(*words.split())
    assert (status, stdout) == (2, "")
    assert message in stderr
    assert not (tmp_path / "reduced").exists()


def test_a_signature_ignores_what_shrinking_changes():
    def signature(message):
        return failure_of("compile", message).signature

    large = signature("'vector.add' op %12 of tensor<1x64x56xf32> in main_dispatch_3_conv, [1, 64]")
    assert large == signature("'vector.add' op %0 of tensor<2xf32> in main_dispatch_0_add, [2]")
    assert large != signature("'vector.mul' op %0 of tensor<2xf32> in main_dispatch_0_add, [2]")


@pytest.mark.parametrize("command", [WITHOUT_ONEFLOW, ["oneflow-iree"]], ids=["alone", "in eager"])
def test_the_files_hold_none_of_the_users_values(reduce, faulty, tmp_path, command):
    (tmp_path / "f.mlir").write_text(WITH_WEIGHT)
    np.save("x.npy", np.float32([1.5, 1.5, 1.5]))
    options = ["--input", "x.npy", "--toolchain", faulty("crash", "util.global"), "--no-optimize"]
    subprocess.run([*command, "reduce", "f.mlir", *options], check=True)
    test = (tmp_path / "reduced/test.mlir").read_text()
    (weight,) = parse_graph(test, "test.mlir").weights.values()
    (given,), _ = data_of_test(test)
    assert 2.5 not in weight
    assert 1.5 not in given
    assert "own weights" not in test
