# REQUIRES: oneflow, host-cpu
# RUN: %pytest %s
import inspect
import json

import numpy as np
import oneflow as flow
from oneflow import nn

import oneflow_iree as ofi
from oneflow_iree.cli.main import main

X = np.random.default_rng(0).standard_normal((3, 5), np.float32)
WITH_OPTIMIZATIONS = "--iree-opt-data-tiling=true"


class Squash(nn.Module):
    def forward(self, x):
        return flow.tanh(x)


def verify(program, *inputs, **options):
    report = ofi.verify(program, *inputs, repeats=1, **options)
    json.dumps(report.to_json(), allow_nan=False)
    return report


def test_the_first_wrong_op_is_named_with_its_module_and_line(faulty):
    model = nn.Sequential(
        nn.ReLU(), nn.Sequential(nn.Softsign(), Squash()), nn.Softsign(), Squash()
    )
    report = verify(model, X, toolchain=faulty("miscompile"))
    line = inspect.getsourcelines(Squash.forward)[1] + 1
    assert not report.ok
    assert f"First wrong op: 'oneflow.tanh' in module '1.1' at {__file__}:{line}\n" in str(report)
    assert "It needs neither our passes nor the toolchain's optimisations." in str(report)
    found = report.to_json()["localisation"]
    assert found["cause"] == "op"
    assert found["op"] == {"name": "tanh", "module_path": "1.1", "file": __file__, "line": line}


def test_a_fault_of_the_toolchains_optimisations(faulty):
    toolchain = faulty("miscompile", only_with=WITH_OPTIMIZATIONS)
    report = verify(flow.tanh, X, toolchain=toolchain)
    assert "It needs the toolchain's optimisations, but not our passes." in str(report)


def test_a_trace_that_differs_from_eager_is_no_wrong_op():
    found = verify(lambda x: x * (1 if x.is_lazy else 2), X).localisation
    assert (found.cause, found.op) == ("capture", None)


def test_eagers_own_inaccuracy_is_no_wrong_op_and_hides_none(faulty):
    x = np.random.default_rng(0).normal(1, 0.1, (8, 4, 56, 56)).astype(np.float32)
    model = nn.Sequential(nn.BatchNorm2d(4), Squash()).train()
    found = verify(model, x).localisation
    assert (found.cause, found.op.name) == ("precision", "normalization")
    found = verify(model, x, toolchain=faulty("miscompile")).localisation
    assert (found.cause, found.op.name) == ("op", "tanh")


def test_only_a_mismatch_is_localised(faulty):
    assert verify(flow.tanh, X).localisation is None
    assert verify(flow.tanh, X, toolchain=faulty("miscompile"), localise=False).localisation is None


def test_a_stored_program_is_compared_with_eager_too(faulty, tmp_path, capfd):
    file, wrong = tmp_path / "tanh.mlir", tmp_path / "wrong.npy"
    file.write_text(ofi.compile(flow.tanh, X).mlir())
    np.save(wrong, X)

    def command(*options):
        status = main(["verify", str(file), "--json", "--repeats=1", *options])
        return status, json.loads(capfd.readouterr().out)["localisation"]

    assert command() == (0, None)
    status, found = command(f"--toolchain={faulty('miscompile')}")
    assert (status, found["op"]["file"], found["op"]["line"]) == (1, str(file), 2)
    status, found = command(f"--expect={wrong}")
    assert (status, found["cause"]) == (1, "expectation")


def test_the_verdict_stands_if_eager_cannot_run_an_op(tmp_path, capfd):
    file, wrong = tmp_path / "columns.mlir", tmp_path / "wrong.npy"
    file.write_text("""
      func.func @f(%x: tensor<1x4x2xf32>) -> tensor<1x3x2x2xf32> {
        %y = "oneflow.im2col"(%x) {kernel_size = [2], strides = [1], dilation_rate = [1],
          padding_before = [0]} : (tensor<1x4x2xf32>) -> tensor<1x3x2x2xf32>
        return %y : tensor<1x3x2x2xf32>
      }""")
    np.save(wrong, np.zeros((1, 3, 2, 2), np.float32))
    assert main(["verify", str(file), f"--expect={wrong}"]) == 1
    assert "eager cannot run 'oneflow.im2col'" in capfd.readouterr().out
