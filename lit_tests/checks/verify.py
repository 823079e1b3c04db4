# REQUIRES: oneflow
# RUN: %pytest %s
import json

import numpy as np
import oneflow as flow
import pytest
from oneflow import nn

import oneflow_iree as ofi
from oneflow_iree.testing import seeded

X = np.float32([[1, -2, 3], [4, 5, -6]])


def test_a_report_has_each_output_and_both_timings():
    layer = seeded(nn.Linear(3, 2))
    report = ofi.verify(lambda x: {"scores": layer(x), "rest": [x * 2, flow.ones(1)]}, X)
    assert report.ok
    assert [output.name for output in report.outputs] == [
        "output['scores']",
        "output['rest'][0]",
        "output['rest'][1]",
    ]
    assert min(report.compiled_seconds, report.eager_seconds) > 0
    assert str(report).endswith("PASS")
    assert "Compared with the program itself, run in OneFlow eager." in str(report)
    assert json.loads(json.dumps(report.to_json(), allow_nan=False))["ok"]


def test_a_program_that_eager_runs_differently_fails():
    report = ofi.verify(lambda x: (x, x * (1 if x.is_lazy else 1.001)), X)
    assert not report.ok
    assert [output.comparison.ok for output in report.outputs] == [True, False]
    assert "FAIL: output[1] has" in str(report)


def test_a_fault_that_the_given_input_hides_is_found():
    assert not ofi.verify(lambda x: x.relu() if x.is_lazy else x * 1, np.ones(8, np.float32)).ok


@pytest.mark.parametrize(
    "program",
    [
        lambda x: x * 0,
        lambda x: x * 1e-7 + 1,
        lambda x: (x, x * 0),
        lambda x: flow.ones(2),
        lambda x: None,
    ],
)
def test_a_check_that_cannot_fail_is_vacuous(program):
    report = ofi.verify(program, X)
    assert not report.ok
    assert "vacuous" in str(report)


def test_a_constant_input_still_gives_a_real_check():
    assert ofi.verify(lambda x: x.sum(), np.zeros(4, np.float32)).ok


def test_other_inputs_that_are_out_of_range_are_passed_over():
    table, kinds = flow.arange(8.0), flow.arange(2.0)
    ids, kind = np.int64([3]), np.int64([0])
    assert ofi.verify(
        lambda i, k: flow.gather(table, 0, i) + flow.gather(kinds, 0, k),
        ids.repeat(9),
        kind.repeat(9),
    ).ok


def test_refusals():
    with pytest.raises(ofi.Error, match="nested differently"):
        ofi.verify(lambda x: [x] if x.is_lazy else (x,), X)
    with pytest.raises(ofi.Error, match="repeats must be at least 1"):
        ofi.verify(nn.ReLU(), X, repeats=0)


def test_fresh_weights_fail_with_a_way_forward_that_passes():
    flow.manual_seed(0)
    layers = [x for _ in range(12) for x in (nn.Linear(16, 16), nn.BatchNorm1d(16), nn.ReLU())]
    module = nn.Sequential(*layers).eval()
    x = np.random.default_rng(0).standard_normal((8, 16), np.float32)
    before = module(flow.tensor(x)).numpy()
    (problem,) = ofi.verify(module, x, repeats=1).problems
    assert "verify oneflow_iree.conditioned(module, *inputs)" in problem
    assert ofi.verify(ofi.conditioned(module, x), x, repeats=1).ok
    np.testing.assert_array_equal(module(flow.tensor(x)).numpy(), before)
