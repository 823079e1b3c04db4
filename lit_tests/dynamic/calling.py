# A model with dynamic sizes: one module for every call, and the calls that it refuses.
# REQUIRES: oneflow
# RUN: %pytest %s
import json
import subprocess
import zipfile
from contextlib import nullcontext

import numpy as np
import oneflow as flow
import pytest

import oneflow_iree as ofi
from oneflow_iree.compiler import driver
from oneflow_iree.ir.parser import parse_graph
from oneflow_iree.ir.types import TensorType
from oneflow_iree.runtime.executable import Executable
from oneflow_iree.support import progress

POSITIONS = np.arange(20 * 3, dtype=np.float32).reshape(20, 3)
TABLE = flow.tensor(POSITIONS)
AXES = {0: {0: "batch", 1: "seq"}, "weights": {0: "batch", -1: "seq"}}


def pooled(x, weights):
    return ((x + TABLE[: x.shape[1]]) * weights[..., None]).sum(1)


def inputs(batch, seq):
    rng = np.random.default_rng(0)
    return rng.random((batch, seq, 3), np.float32), rng.random((batch, seq), np.float32)


def check(model, batch, seq):
    x, weights = inputs(batch, seq)
    expected = ((x + POSITIONS[:seq]) * weights[..., None]).sum(1)
    actual = model(x, weights=weights)
    assert (actual.shape, actual.dtype) == (expected.shape, np.float32)
    np.testing.assert_allclose(actual, expected, rtol=1e-5)


@pytest.fixture(scope="module")
def model():
    x, weights = inputs(2, 5)
    return ofi.compile(pooled, x, kwargs={"weights": weights}, dynamic=AXES)


@pytest.fixture(scope="module")
def loaded(model, tmp_path_factory):
    path = tmp_path_factory.mktemp("bundle") / "pooled.ofi"
    model.save(path)
    assert len(json.loads(zipfile.ZipFile(path).read("manifest.json"))["variants"]) == 1
    return ofi.load(path)


def test_the_types_name_the_sizes(loaded):
    assert list(map(str, loaded.input_types)) == ["[batch]x[seq]x3xf32", "[batch]x[seq]xf32"]


def test_no_call_compiles_again(model, loaded):
    steps = []
    with progress.reported_to(lambda step: nullcontext(steps.append(step))):
        for sizes in [(1, 1), (2, 5), (33, 20)]:
            check(model, *sizes)
            check(loaded, *sizes)
    assert steps == []


@pytest.mark.parametrize("sizes", [(0, 4), (2, 0)])
def test_a_size_of_zero(loaded, sizes):
    check(loaded, *sizes)


def test_axes_of_one_name_must_agree(loaded):
    with pytest.raises(
        ofi.SizeError, match="'seq' is 5 on axis 1 of input 0, but 1 on axis 1 of input 1"
    ):
        loaded(inputs(2, 5)[0], weights=inputs(2, 1)[1])


def test_a_sequence_past_the_table(loaded):
    with pytest.raises(
        ofi.Error, match=r"calling.py:\d+: this call has batch=1, seq=21, but .* seq <= 20"
    ):
        loaded(inputs(1, 21)[0], weights=inputs(1, 21)[1])


def test_a_static_axis_stays_fixed(loaded):
    with pytest.raises(ofi.Error, match=r"takes \(\[batch\]x\[seq\]x3xf32"):
        loaded(np.ones((2, 5, 1), np.float32), weights=inputs(2, 5)[1])


def test_the_module_checks_its_sizes_by_itself(model):
    """As it must for a caller that has only IREE's runtime."""
    program, options = parse_graph(model.mlir("optimized"), "-"), model._first.config
    program.weights = dict.fromkeys(program.variables(), POSITIONS)
    module = model._first.binary.module
    executable = Executable(options.connection, module, driver.lower([program], options).parameters)
    for arrays, message in [
        (inputs(1, 21), "seq <= 20"),
        ((inputs(2, 5)[0], inputs(3, 5)[1]), "the axes of size batch differ"),
    ]:
        with pytest.raises(ofi.ExecutionError, match=message):
            executable.call("main", arrays, [TensorType.parse("1x3xf32")])


def test_verify_tries_other_sizes():
    seen = []

    def mean(x):
        seen.append(None if x.is_lazy else len(x))
        return x.mean(0)

    x = inputs(3, 5)[1]
    assert ofi.verify(mean, x, dynamic={0: {0: "n"}}, repeats=1).ok
    assert {3, 4, 6} <= set(seen)


def test_an_example_with_a_size_of_zero():
    past, new, axes = inputs(0, 5)[1], inputs(3, 5)[1], {0: {0: "n"}}
    assert ofi.verify(lambda *xs: flow.cat(xs).mean(0), past, new, dynamic=axes, repeats=1).ok
    with pytest.raises(ofi.Error, match="traced at n=2, since the example has 0"):
        ofi.compile(lambda x, y: flow.cat([x, y]) + y, past, new, dynamic=axes)


def test_a_fusion_that_would_not_fit_the_stack():
    def scores(x, y):
        product = x @ y.T
        return product, flow.nn.functional.silu(product).softmax(1) * 2, product.abs().log1p()

    x, y = inputs(1, 50)[1], inputs(5, 50)[1]
    assert ofi.verify(scores, x, y, dynamic={0: {1: "k"}, 1: {0: "n", 1: "k"}}, repeats=1).ok


def test_the_command_line(tmp_path):
    def run(line):
        return subprocess.run(
            ["oneflow-iree", *line.split()],
            check=False,
            cwd=tmp_path,
            capture_output=True,
            text=True,
        )

    (tmp_path / "m.py").write_text("def f(x):\n    return x.mean(0)\n")
    assert "([n]x5xf32)" in run("compile m.py:f --input 3x5 --dynamic 0:0=n -o m.ofi").stdout
    x = inputs(7, 5)[1]
    np.save(tmp_path / "x.npy", x)
    np.save(tmp_path / "y.npy", x.mean(0))
    assert run("verify m.ofi --input x.npy --expect y.npy").returncode == 0
    for line, message in {
        "run m.ofi --input 7x5 --dynamic": "give --dynamic when you compile it",
        "run m.ofi --dynamic batch": "is not INPUT:AXIS=NAME",
    }.items():
        finished = run(line)
        assert (finished.returncode, message in finished.stderr) == (2, True)


def test_a_size_that_is_divided_by_zero():
    x = np.ones((20, 9), np.float32)
    axes = {0: {0: "n", 1: "m"}}
    model = ofi.compile(lambda x: x * (x.shape[0] // (x.shape[1] // 2)), x, dynamic=axes)
    assert model(x)[0, 0] == 5
    with pytest.raises(ofi.Error, match="zero"):
        model(x[:, :1])
