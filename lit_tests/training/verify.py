# `verify` passes a right step whose gradients are partly rounding errors, and fails a wrong one.
# REQUIRES: oneflow
# RUN: %pytest %s %if !slow %{ -k "Adam or vacuous" %}

import pytest
from oneflow import nn, optim
from training_graphs import Training, filled, normal

import oneflow_iree as ofi
from oneflow_iree.frontend.training import in_eager


def verified(make_optimizer=optim.Adam, trained=slice(None)):
    """The first bias has no effect, so its gradient is 0 but for rounding."""
    layers = nn.Linear(9, 40), nn.BatchNorm1d(40), nn.Dropout(0.2), nn.Linear(40, 3)
    model = filled(nn.Sequential(*layers))
    graph = Training(model, make_optimizer([*model.parameters()][trained]))
    return ofi.verify(graph, normal(50, 9), normal(50, 3, seed=1), repeats=1, localise=False)


@pytest.mark.parametrize("make", [optim.Adam, lambda x: optim.SGD(x, 0.1, momentum=0.9)])
def test_a_right_step_passes(make):
    report = verified(make)
    assert report.ok, str(report)
    noise = [x.name for x in report.outputs if x.to_json().get("is_noise")]
    assert noise
    assert all("model.0.bias" in name for name in noise)


def off_in_one_element(gradient):
    gradient[0, 0] += gradient.abs().max() * 1e-3


@pytest.mark.parametrize(
    ("name", "spoil"),
    [("model.0.weight", off_in_one_element), ("model.0.bias", lambda x: x.add_(1e-2))],
)
def test_a_wrong_gradient_fails(monkeypatch, name, spoil):
    def update(settings, state, gradients, real=in_eager.update):
        spoil(gradients[name])
        real(settings, state, gradients)

    monkeypatch.setattr(in_eager, "update", update)
    problems = verified().problems
    assert problems
    assert all(name in problem for problem in problems)


def test_a_step_of_only_rounding_errors_is_vacuous():
    (problem,) = verified(trained=slice(1, 2)).problems
    assert "the check of the step is vacuous" in problem
