# A compiled step as a model: its bundle, its state_dict, other sizes, branches and `verify`.
# REQUIRES: oneflow
# RUN: %pytest %s %if !slow %{ -k resumed %}
import copy
import subprocess
import sys
from pathlib import Path

import numpy as np
import oneflow as flow
import pytest
from oneflow import nn, optim
from training_graphs import (
    GRAPHS,
    Training,
    batches,
    filled,
    mlp,
    normal,
    run_with_real_graphs,
    with_adamw,
    with_sgd,
)

import oneflow_iree as ofi


def everything(step):
    state = step.state_dict()
    return state | state.extra


def test_a_run_resumed_without_oneflow_continues_bit_for_bit(tmp_path):
    data = batches(7)
    step = ofi.compile(with_adamw(mlp(nn.Dropout(0.3))), *data[0])
    for x, y in data[:3]:
        step(x, y)
    step.save(bundle := tmp_path / "step.ofi")
    middle, expected = step.state_dict(), [step(x, y) for x, y in data[3:]]
    end = everything(step)

    np.savez(tmp_path / "data.npz", x=[x for x, _ in data[3:]], y=[y for _, y in data[3:]])
    script = Path(__file__).parent / "Inputs" / "resume.py"
    subprocess.run([sys.executable, script, bundle, "data.npz", "losses"], cwd=tmp_path, check=True)
    np.testing.assert_equal(np.load(tmp_path / "losses.npy"), expected)
    np.testing.assert_equal(everything(ofi.load(bundle)), end)

    step.load_state_dict(middle)
    np.testing.assert_equal([step(x, y) for x, y in data[3:]], expected)
    step.load_state_dict({"model": middle["model"]})  # Without the optimizer's state.
    assert step(*data[3]) != expected[0]


def test_a_bundle_stores_the_first_zeros_of_its_slots_once(tmp_path):
    model = filled(nn.Sequential(*(nn.Linear(256, 256, bias=False) for _ in range(4))))
    step = ofi.compile(with_adamw(model), x := normal(2, 256), x)
    step(x, x)
    step.save(tmp_path / "step.ofi")
    # The first weights, the present ones and two slots; one layer's zeros; and the code.
    assert (tmp_path / "step.ofi").stat().st_size < 4.5 * (4 * 256 * 256 * 4)


def spirals(count):
    rng = np.random.default_rng(0)
    labels, radius = rng.integers(3, size=count), rng.uniform(0.1, 1, count)
    angle = labels * 2 * np.pi / 3 + 4 * radius + rng.normal(0, 0.4, count)
    return np.float32([radius * np.cos(angle), radius * np.sin(angle)]).T.copy(), labels


def classify(model, x, labels):
    loss = nn.functional.cross_entropy(model(x), labels)
    loss.backward()
    return loss


def test_200_steps_end_at_eagers_accuracy():
    flow.manual_seed(0)
    hidden = nn.Linear(2, 32, bias=False), nn.BatchNorm1d(32), nn.ReLU()
    model = nn.Sequential(*hidden, nn.Linear(32, 32), nn.Tanh(), nn.Linear(32, 3))
    twin, (x, labels) = copy.deepcopy(model), spirals(7400)
    data = list(zip(x[:6400].reshape(200, 32, 2), labels[:6400].reshape(200, 32), strict=True))
    ours, theirs = (optim.SGD(m.parameters(), lr=0.05, momentum=0.9) for m in (model, twin))
    step = ofi.compile(Training(model, ours, step=classify), *data[0])
    for batch in data:
        step(*batch)
        classify(twin, *map(flow.tensor, batch))
        theirs.step()
        theirs.zero_grad()
    model.load_state_dict(step.state_dict()["model"])
    found = [m.eval()(flow.tensor(x[6400:])).numpy().argmax(1) for m in (model, twin)]
    accuracies = [np.mean(each == labels[6400:]) for each in found]
    assert accuracies[1] > 0.9
    assert accuracies[0] == pytest.approx(accuracies[1], abs=0.005)


@pytest.mark.parametrize("name", ["groups", "accumulation", "dynamic_scaler", "global_tensors"])
def test_verify_passes_and_leaves_the_module_and_the_optimizer_alone(name):
    graph, data = GRAPHS[name]()
    model = graph.model.to(nn.Module)
    first = next(model.parameters())
    first.grad = flow.ones_like(first)
    before = {key: x.numpy().copy() for key, x in model.state_dict().items()}
    optimizers = repr([x["optim"].state_dict() for x in graph._opts])
    report = ofi.verify(graph, *data[0], repeats=1)
    assert report.ok, str(report)
    np.testing.assert_equal({key: x.numpy() for key, x in model.state_dict().items()}, before)
    assert repr([x["optim"].state_dict() for x in graph._opts]) == optimizers
    assert (first.grad.numpy() == 1).all()
    assert all(x.grad is None for x in [*model.parameters()][1:])


def in_eager(model, loss, data):
    """With the settings of `with_sgd`."""
    optimizer = optim.SGD(model.parameters(), lr=0.1, momentum=0.9, weight_decay=0.1)
    for batch in data:
        loss(model, *map(flow.tensor, batch)).backward()
        optimizer.step()
        optimizer.zero_grad(set_to_none=True)
    return {key: x.numpy() for key, x in model.state_dict().items()}


def assert_trained_as(step, data, expected):
    for batch in data:
        step(*batch)
    for key, found in step.state_dict()["model"].items():
        np.testing.assert_allclose(found, expected[key], rtol=1e-4, atol=1e-5, err_msg=key)


@pytest.mark.parametrize("dynamic", [None, {0: {0: "n"}, 1: {0: "n"}}])
def test_batches_of_other_sizes_share_the_state(dynamic):
    """The loss has an element for each row, and is divided by their number."""

    def rows(model, x, y):
        loss = (model(x) - y).square().sum(1)
        loss.backward(flow.ones_like(loss))
        return loss

    data, graph = [*batches(1, 6), *batches(1, 10), *batches(1, 6)], with_sgd(mlp(), step=rows)
    graph.config.set_gradient_accumulation_steps(2)
    expected = in_eager(mlp(), lambda m, x, y: (m(x) - y).square().sum(1).mean(), data)
    assert_trained_as(ofi.compile(graph, *data[0], dynamic=dynamic), data, expected)


def test_a_new_size_after_the_weights_went_back_goes_on_with_the_run():
    model, data = mlp(), [*batches(2, 6), *batches(2, 3)]
    step = ofi.compile(with_sgd(model), *data[0])
    for batch in data[:2]:
        step(*batch)
    model.eval().load_state_dict(step.state_dict()["model"])
    expected = in_eager(mlp(), lambda m, x, y: (m(x) - y).square().mean(), data)
    assert_trained_as(step, data[2:], expected)


class Branching(nn.Module):
    """It also writes to a parameter itself."""

    def __init__(self):
        super().__init__()
        self.left, self.right = nn.Linear(4, 3), nn.Linear(4, 3)

    def forward(self, x):
        with flow.no_grad():
            self.left.bias.mul_(0.5)
        return self.left(x) if x[0, 0] > 0 else self.right(x)


def test_a_branch_updates_only_the_parameters_that_it_uses():
    data = batches(6)
    assert {x[0, 0] > 0 for x, _ in data} == {False, True}
    expected = in_eager(filled(Branching()), lambda m, x, y: (m(x) - y).square().mean(), data)
    assert_trained_as(ofi.compile(with_sgd(filled(Branching())), *data[0]), data, expected)


def test_a_graph_that_has_taken_steps_goes_on_from_there():
    script = """
import numpy as np, oneflow as flow, oneflow_iree as ofi
from training_graphs import batches, mlp, tensors_of, with_adamw
graph, data = with_adamw(mlp()), batches()
graph.set_grad_scaler(flow.amp.GradScaler(growth_interval=3))
for batch in data[:2]:
    graph(*map(flow.tensor, batch))
step = ofi.compile(graph, *data[0])
for batch in data[2:]:
    np.testing.assert_allclose(step(*batch), graph(*map(flow.tensor, batch)).numpy(), rtol=1e-4)
for name, x in tensors_of(graph).items():
    np.testing.assert_allclose(step.state_dict()["model"][name], x, rtol=1e-4, atol=1e-5)
assert step.state_dict().extra["#optimizer.loss_scale"] == 2**17
"""
    run_with_real_graphs("-c", script)
