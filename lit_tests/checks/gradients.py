# REQUIRES: oneflow
# RUN: env PYTHONPATH=%S/../Inputs %pytest %s
import inspect
import json

import numpy as np
import oneflow as flow
from oneflow import nn
from spoilt_rules import spoilt

import oneflow_iree as ofi
from oneflow_iree.testing import seeded

X = np.random.default_rng(0).standard_normal((6, 5), np.float32)


class Squash(nn.Module):
    def forward(self, x):
        return flow.tanh(x)


def network():
    layers = nn.Linear(5, 8), nn.BatchNorm1d(8), Squash(), nn.Linear(8, 3)
    module = seeded(nn.Sequential(*layers)).train()
    module[3].bias.requires_grad_(False)
    return module


def test_a_network_in_training_mode_matches_and_stays_as_it_was():
    module = network()
    module(flow.tensor(X)).square().sum().backward()
    module[1].bias.grad = None

    def contents():
        gradients = [x.grad for x in module.parameters()]
        return [
            x is None or x.numpy().tobytes() for x in (*module.state_dict().values(), *gradients)
        ]

    before = contents()
    report = ofi.verify(module, X, gradients=True, repeats=1)
    assert report.ok, report
    assert contents() == before
    assert not any(x.requires_grad for x in module.buffers())
    found = json.loads(json.dumps(report.to_json(), allow_nan=False))["gradients"]
    assert {x["name"]: x["is_zero"] for x in found} == {
        "input 0": False,
        "'0.weight'": False,
        "'0.bias'": True,  # The batch norm takes it out again.
        "'1.weight'": False,
        "'1.bias'": False,
        "'3.weight'": False,
    }
    assert "ok, 0 up to rounding" in str(report)


def test_a_rule_that_is_off_by_a_thousandth_is_named():
    with spoilt("tanh", 1.001):
        report = ofi.verify(network(), X, gradients=True, repeats=1)
    line = inspect.getsourcelines(Squash.forward)[1] + 1
    assert all(x.comparison.ok for x in report.outputs)
    assert {x.name for x in report.gradients if x.comparison.ok} == {"'0.bias'", "'3.weight'"}
    assert f"our rule for 'oneflow.tanh' in module '2' at {__file__}:{line}\n" in str(report)
    assert not report.ok
    found = report.to_json()["localisation"]
    assert (found["cause"], found["is_backward"], found["op"]["line"]) == ("rule", True, line)
