# REQUIRES: slow, oneflow, host-cpu
# RUN: env PYTHONPATH=%S/../Inputs %pytest %s
import json

import numpy as np
import oneflow as flow
import pytest
from faulty_toolchain import faulty_toolchain
from oneflow import nn
from spoilt_rules import spoilt

import oneflow_iree as ofi
from oneflow_iree.cli.main import main
from oneflow_iree.testing import seeded

X = np.random.default_rng(0).standard_normal((6, 5), np.float32)


def verify(program, *inputs, **options):
    report = ofi.verify(program, *inputs, gradients=True, repeats=1, **options)
    json.dumps(report.to_json(), allow_nan=False)
    print(report)
    return report


def test_dynamic_sizes_are_tried_at_others_too():
    layer = seeded(nn.Linear(5, 3))
    assert verify(lambda x: layer(x).tanh().mean(0), X, dynamic={0: {0: "n"}}).ok

    def wrong_beyond_the_example(x):
        return flow.cat([x[:6], x[6:].detach() if x.is_lazy else x[6:]])

    assert verify(wrong_beyond_the_example, X).ok
    assert not verify(wrong_beyond_the_example, X, dynamic={0: {0: "n"}}).ok


def test_state_goes_from_call_to_call():
    memory = flow.zeros(5)

    def program(x):
        y = x * memory.clone()
        memory.add_(x.mean(0))
        return y + x.detach()

    assert verify(program, X).ok  # The first call's gradient is 0.
    assert not memory.numpy().any()
    assert not memory.requires_grad


def test_dropout_has_the_same_mask_in_both():
    module = seeded(nn.Sequential(nn.Linear(5, 8), nn.Dropout(), nn.Linear(8, 3))).train()
    assert verify(module, X).ok


def test_keywords_integers_and_several_results():
    table = seeded(nn.Embedding(8, 5))

    def program(ids, *, scale):
        return {"rows": table(ids) * scale, "best": scale.argmax(), "picked": scale[scale > 0]}

    report = verify(program, np.arange(6), kwargs={"scale": X})
    assert report.ok
    assert len(report.gradients) == 2


class OnTheKink(nn.Module):
    """Its first sample gives each ReLU 0 up to rounding, so rounding decides."""

    def __init__(self, x):
        super().__init__()
        self.first, self.last = seeded(nn.Linear(200, 64)), seeded(nn.Linear(64, 3))
        self.first.bias = nn.Parameter(flow.tensor(-self.first.weight.numpy() @ np.tanh(x[0])))

    def forward(self, x):
        return self.last(self.first(x.tanh()).relu()).tanh()


def test_units_that_rounding_flips_neither_fail_the_check_nor_blunt_it():
    x = np.random.default_rng(0).standard_normal((400, 200), np.float32)
    report = verify(OnTheKink(x), x)
    assert report.ok
    assert "given eager's forward values" in str(report)
    flipped = [x for x in report.gradients if x.across_kinks]
    assert len(flipped) == 3
    assert all(x.comparison.allowed < 2e-4 * x.size for x in flipped)
    with spoilt("relu", 1.001):
        report = verify(OnTheKink(x), x)
    assert not report.ok
    assert all(x.across_kinks.ok for x in report.gradients if x.across_kinks)
    assert (report.localisation.cause, report.localisation.op.name) == ("rule", "relu")


def test_a_wrong_rule_is_found_inside_a_loop():
    def program(xs):
        return ofi.scan(lambda h, x: (flow.sigmoid(h + x), h * x), xs[0], xs)

    with spoilt("sigmoid", 1.01):
        found = verify(program, X).localisation
    assert (found.cause, found.op.name) == ("rule", "sigmoid")


def test_an_op_that_only_the_backward_pass_has_is_miscompiled(tmp_path):
    toolchain = faulty_toolchain(tmp_path, "miscompile", "arith.divf", "arith.mulf")
    report = verify(lambda x: flow.log(x * x + 2), X, toolchain=toolchain)
    assert all(x.comparison.ok for x in report.outputs)
    assert f"First wrong op of the backward pass: 'oneflow.div' at {__file__}" in str(report)


def test_a_wrong_gradient_of_eagers_is_not_blamed_on_our_rule():
    report = verify(lambda x: flow.lgamma(x * x + 3) + x, X)
    assert not report.ok
    assert "Eager's own gradient is wrong for 'oneflow.lgamma'" in str(report)


def test_a_trace_that_stops_a_gradient_is_no_wrong_rule():
    found = verify(lambda x: x * (x.detach() if x.is_lazy else x), X).localisation
    assert (found.cause, found.op, found.is_backward) == ("capture", None, True)


@pytest.mark.parametrize(
    "program", [lambda x: x.floor(), lambda x: x.detach() + x.softmax(1).sum()]
)
def test_gradients_that_are_all_zero_are_vacuous(program):
    (problem,) = verify(program, X).problems
    assert "the check of the gradients is vacuous" in problem


@pytest.mark.parametrize(
    ("program", "x", "message"),
    [
        (lambda x: x.argmax(), X, "returns no float tensor"),
        (lambda x: x.float(), np.arange(3), "has no float input"),
        (lambda x: x.detach() * 2, X, "none of the program's results requires a gradient"),
        (lambda x: (x / 9).erfinv(), X, "gradient function for op erfinv is not found"),
    ],
)
def test_refusals(program, x, message):
    with pytest.raises(ofi.Error, match=message):
        verify(program, x)


def test_the_command(tmp_path, capfd):
    (file := tmp_path / "net.py").write_text(
        "from oneflow import nn\nnet = nn.Sequential(nn.Linear(5, 4), nn.BatchNorm1d(4))\n"
    )
    command = ["verify", f"{file}:net", "--input=6x5", "--weights=random", "--gradients", "--json"]
    for options, is_zero in (([], False), (["--train"], True)):
        assert main([*command, *options]) == 0
        found = {x["name"]: x for x in json.loads(capfd.readouterr().out)["gradients"]}
        assert (len(found), found["'0.bias'"]["is_zero"]) == (5, is_zero)
    (stored := tmp_path / "tanh.mlir").write_text(ofi.compile(flow.tanh, X).mlir())
    for option, message in (("--gradients", "not a saved program"), ("--train", "an nn.Module")):
        assert main(["verify", str(stored), option]) == 2
        assert message in capfd.readouterr().err


def test_each_side_of_a_branch_has_its_own_weights():
    """Two are equal, and the sides meet them in different orders."""
    first, second, wide = (flow.ones(n, requires_grad=True) for n in (1, 1, 3))

    def program(x):
        return x * first + wide if x.sum() > 0 else (x * wide).sin() * second

    report = ofi.verify(program, np.float32([1, 2, -1]), gradients=True)
    assert report.ok, report
    assert len(report.gradients) == 4
