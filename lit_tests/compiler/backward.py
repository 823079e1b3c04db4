# REQUIRES: oneflow
# RUN: %pytest %s
"""`backward()` through a compiled model."""

import gc
import weakref

import numpy as np
import oneflow as flow
import pytest
from oneflow import nn

import oneflow_iree as ofi
from oneflow_iree.testing import seeded

X = np.linspace(-1, 2, 6, dtype=np.float32).reshape(2, 3)


def gradients(function, *arrays):
    inputs = [flow.tensor(x, requires_grad=True) for x in arrays]
    function(*(x * 2 for x in inputs)).backward()
    return [x.grad.numpy() for x in inputs]


def assert_same_gradients(ours, eager, *arrays):
    for found, wanted in zip(gradients(ours, *arrays), gradients(eager, *arrays), strict=True):
        np.testing.assert_allclose(found, wanted, rtol=1e-4, atol=1e-6)


def test_inputs_get_eagers_gradients_at_any_size():
    def program(x, y):
        y = y if y.requires_grad else y.detach().requires_grad_()
        return x * x.detach() * y, x > 0, x[x > 0].exp(), y * 3

    def loss(model):
        def of(x, y):
            product, _, chosen, _ = model(x, y)
            return (product * product).sum() + (chosen * flow.arange(len(chosen))).sum()

        return of

    model = ofi.compile(program, X, X, dynamic={0: {0: "n"}, 1: {0: "n"}})
    for x in (X, np.concatenate([X, X / 2, -X])):
        assert_same_gradients(loss(model), loss(program), x, x + 1)


def test_a_gradient_passes_a_tensor_that_is_made_to_require_one():
    def program(x):
        return ((x * 3).requires_grad_() * x.requires_grad_().tanh()).sum()

    assert_same_gradients(ofi.compile(program, X), program, X)


def test_it_uses_the_inputs_and_the_weights_of_the_call():
    layer = seeded(nn.Linear(3, 3))
    model = ofi.compile(layer, X)
    weight = np.arange(9, dtype=np.float32).reshape(3, 3)
    x = flow.tensor(X, requires_grad=True)
    first = model(x)
    model.load_state_dict({"weight": weight})
    model(x).sum().backward()
    np.testing.assert_allclose(x.grad.numpy()[0], weight.sum(0))
    x.grad = None
    first.sum().backward()
    np.testing.assert_allclose(x.grad.numpy()[0], layer.weight.numpy().sum(0), rtol=1e-5)
    assert layer.weight.grad is None


class Scaled(nn.Module):
    def __init__(self, keeps_history):
        super().__init__()
        self.keeps_history = keeps_history
        self.register_buffer("scale", flow.ones(2, 3))

    def forward(self, x):
        y = x * self.scale
        self.scale += x if self.keeps_history else x.detach()
        return y


def test_it_uses_the_state_that_the_call_found():
    model, x = ofi.compile(Scaled(False), X), flow.tensor(X, requires_grad=True)
    _, second, _ = (model(x) for _ in range(3))
    second.sum().backward()
    np.testing.assert_allclose(x.grad.numpy(), 1 + X)
    np.testing.assert_allclose(model.state_dict()["scale"], 1 + 3 * X, atol=1e-6)
    with pytest.raises(ofi.Error, match="'scale' into earlier calls"):
        ofi.compile(Scaled(True), X)(x).sum().backward()


def test_what_it_cannot_give_is_refused(tmp_path):
    model, x = ofi.compile(seeded(nn.Linear(3, 3)), X), flow.tensor(X, requires_grad=True)
    with pytest.raises(ofi.Error, match="weights get no gradient"):
        model(flow.tensor(X)).add_(1).sum().backward()
    with pytest.raises(ofi.Error, match="create_graph"):
        flow.autograd.grad(model(x).sum(), x, create_graph=True)
    model.save(tmp_path / "model.ofi")
    with pytest.raises(ofi.Error, match="comes from a file"):
        ofi.load(tmp_path / "model.ofi")(x).sum().backward()
    with pytest.raises(ofi.Error, match="writes to an input"):
        ofi.compile(lambda x, y: y.add_(x), X, X.copy())(x, flow.tensor(X))


def test_a_result_can_be_a_constant_and_is_freed():
    model, x = ofi.compile(lambda x: (x * 3, x > 1), X), flow.tensor(X, requires_grad=True)
    assert [y.requires_grad for y in model(x)] == [True, False]
    with flow.no_grad():
        constant = model(x)[0]
    (constant + model(x.detach())[0] + model(x)[0].detach() + x).sum().backward()
    assert x.grad.tolist() == [[1] * 3] * 2
    del constant
    gone = weakref.ref(model._backward)
    del model
    gc.collect()
    assert gone() is None


@pytest.mark.parametrize(
    "is_on", [lambda _: flow.is_grad_enabled(), lambda x: (x * 2).requires_grad]
)
def test_a_program_that_asks_for_the_mode_has_no_backward_pass(is_on):
    def program(x):
        return (x * x if is_on(x) else x * 3).sum()

    model = ofi.compile(program, X)
    with pytest.raises(Exception, match="something else with autograd on"):
        model(flow.tensor(X, requires_grad=True)).backward()


def test_an_input_that_is_used_before_it_requires_a_gradient_must_not_have_required_one():
    def program(x):
        return flow.autograd.grad((x * 2 + x.requires_grad_()).sum(), x)[0]

    model = ofi.compile(program, X)
    assert model(flow.tensor(X)).tolist() == [[1] * 3] * 2
    with pytest.raises(ofi.Error, match="input 0 is a parameter or requires grad"):
        model(flow.tensor(X, requires_grad=True))
