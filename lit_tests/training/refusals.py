# What a training graph may ask for that a compiled step cannot follow.
# REQUIRES: slow, oneflow
# RUN: %pytest %s
import cProfile
from functools import partial

import numpy as np
import oneflow as flow
import pytest
from oneflow import nn, optim
from oneflow.optim import lr_scheduler as lr
from training_graphs import Training, batches, mlp, squared_error, tensors_of, with_sgd

import oneflow_iree as ofi
from oneflow_iree.compiler import to_program

X, Y = batches(1)[0]


def refusal(graph):
    with pytest.raises(ofi.Error) as caught:
        ofi.compile(graph, X, Y)
    return str(caught.value)


def sgd(model):
    return optim.SGD(model.parameters())


def place(graph):
    graph.model[0].to(nn.graph.GraphModule).set_stage(0, flow.placement("cpu", [0]))


def hook(function):
    return lambda graph: graph.model.to(nn.Module)[2].bias.register_hook(function)


def load(name, *shape):
    return lambda graph: graph.load_state_dict({name: flow.zeros(*shape)})


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda x: x.config.enable_amp(), "config.enable_amp() cannot be followed"),
        (
            lambda x: setattr(x.config.proto, "enable_quantization_aware_training", True),
            "the graph's setting 'enable_quantization_aware_training' cannot be followed",
        ),
        (lambda x: setattr(x.config.proto.train_conf, "primary_lr", 1), "setting 'primary_lr'"),
        (lambda x: x._opts[0].update(is_sparse=True), "add_optimizer(is_sparse=True)"),
        (place, "set_stage() gives 'model.0' a placement"),
        (hook(lambda gradient: None), "'model.2.bias' has a hook on its gradient"),
        (hook(partial(flow.sign)), "'model.2.bias' has a hook on its gradient"),
        (load("model.0.bias-m", 5), "'model.0.bias-m', which none of its optimizers keeps"),
        (load("model.0.bias-momentum", 4), "as 4xf32, but it must be 5xf32"),
    ],
)
def test_settings(change, message):
    change(graph := with_sgd(mlp()))
    assert message in refusal(graph)


@pytest.mark.parametrize(
    ("optimizers", "message"),
    [
        (lambda m: [optim.LAMB(m.parameters())], "the optimizer LAMB cannot be compiled"),
        (lambda m: [optim.Optimizer(m.parameters(), {})], "cannot use Optimizer"),
        (lambda m: [lr.LambdaLR(sgd(m), lambda _: 1)], "cannot use LambdaLR"),
        (lambda m: [lr.ChainedScheduler([lr.LinearLR(sgd(m))])], "ChainedScheduler is not supp"),
        (lambda m: [sgd(m), sgd(m)], "already bound to another optimizer"),
        (lambda m: [optim.SGD([{"params": [m[0].bias]}] * 2)], "'model.0.bias' is in 2 groups"),
        (lambda m: [sgd(mlp())], "belongs to none of the graph's modules"),
        (lambda m: [sgd(m.requires_grad_(False))], "nothing to train"),
        (lambda m: [sgd(m.half())], "is float16; only float32 and float64"),
    ],
)
def test_optimizers(optimizers, message):
    model = mlp()
    assert message in refusal(Training(model, *optimizers(model)))


def clipping_by_hand(model, x, y):
    loss = squared_error(model, x, y)
    nn.utils.clip_grad_norm_(model.parameters(), 1)
    return loss


@pytest.mark.parametrize(
    ("step", "message"),
    [
        (lambda m, x, y: m(x), "never calls loss.backward()"),
        (lambda m, x, y: m(x).sum().backward() if x.sum() > 0 else None, "on each side"),
        (lambda m, x, y: m(x).backward(), "needs a gradient"),
        (lambda m, x, y: m(x).backward(x), "must have the shape of the loss"),
        (lambda m, x, y: m(x).sum().backward(retain_graph=True), "neither retain_graph"),
        (lambda m, x, y: flow.autograd.backward(m(x).sum(), None), "not flow.autograd.backward()"),
        (lambda m, x, y: m(x).detach().sum().backward(), "depends on none of the optimizers'"),
        (clipping_by_hand, "give the parameter group clip_grad_max_norm"),
    ],
)
def test_build(step, message):
    assert message in refusal(with_sgd(mlp(), step=step))


def test_no_gradient_comes_back_through_a_step():
    x = flow.tensor(X, requires_grad=True)
    loss = ofi.compile(with_sgd(mlp()), X, Y)(x, flow.tensor(Y))
    with pytest.raises(ofi.Error, match="is a training step"):
        loss.backward()


def test_build_cannot_be_quantised():
    before = tensors_of(graph := with_sgd(mlp()))
    with pytest.raises(ofi.Error, match=r"oneflow\.state"):
        ofi.quantize(graph, [(X, Y)])
    np.testing.assert_equal(tensors_of(graph), before)


def test_build_is_traced_under_a_profiler():
    assert cProfile.Profile().runcall(to_program, with_sgd(mlp()), X, Y).state_names


def test_build_takes_gradients_of_parameters_whose_grad_was_assigned():
    def penalised(model, x, y):
        (slope,) = flow.autograd.grad(model(x).sum(), model[2].bias)
        return squared_error(model, x, y), slope

    model = mlp()
    model[2].bias.grad = flow.ones(3)
    step = ofi.compile(with_sgd(model, step=penalised), X, Y)
    assert step(X, Y)[1].tolist() == [len(X)] * 3
    assert model[2].bias.grad.tolist() == [1] * 3


def test_build_needs_equal_micro_batches():
    (graph := with_sgd(mlp())).config.set_gradient_accumulation_steps(4)
    assert "cuts each input into 4 parts" in refusal(graph)
