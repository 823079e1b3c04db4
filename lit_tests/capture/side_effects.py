# REQUIRES: oneflow
# RUN: %pytest %s
import threading

import numpy as np
import oneflow as flow
from oneflow import nn

import oneflow_iree as ofi
from oneflow_iree.compiler import to_program

X = flow.tensor([[1.0, -2.0], [3.0, 4.0]])


class Remembering(nn.Module):
    def __init__(self):
        super().__init__()
        self.weight = nn.Parameter(flow.tensor([[1.0, 2.0], [3.0, 4.0]]).t())
        self.seen = []

    def forward(self, x):
        self.last = x
        self.seen.append(x)
        return flow.matmul(x, self.weight)


class Wrapper(nn.Graph):
    def __init__(self, module):
        super().__init__()
        self.module = module

    def build(self, x):
        return self.module(x)


def test_the_module_is_as_it_was():
    module = Remembering()
    weight, seen = module.weight, module.seen
    program = to_program(module, X)
    assert program.weights["weight"].tolist() == [[1, 3], [2, 4]]
    assert module.training
    assert module.weight is weight
    assert not weight.is_contiguous()
    assert module.seen is seen
    assert not seen
    assert not hasattr(module, "last")
    module(X).sum().backward()
    assert weight.grad is not None


def test_oneflow_is_as_it_was():
    owners = (flow, flow._C, flow.Tensor, nn.Module)
    to_program(nn.ReLU(), X)
    before = [dict(vars(owner)) for owner in owners]
    to_program(nn.ReLU(), X)
    assert [dict(vars(owner)) for owner in owners] == before


def test_a_graph_works_before_and_after():
    graph = Wrapper(nn.Linear(2, 3))
    model = ofi.compile(graph, X)
    assert not graph.is_compiled
    expected = graph(X).numpy()
    np.testing.assert_allclose(model(X).numpy(), expected, atol=1e-5)
    np.testing.assert_allclose(ofi.compile(graph, X)(X).numpy(), expected, atol=1e-5)
    np.testing.assert_array_equal(graph(X).numpy(), expected)


def test_forward_hooks_run_as_in_eager():
    module = nn.ReLU()
    module.register_forward_hook(lambda _, inputs, output: output * 3)
    assert ofi.compile(Wrapper(module), X)(X).tolist() == [[3, 0], [9, 12]]


def test_a_container_that_a_hook_shares_with_its_module():
    class Tapped(nn.Module):
        def __init__(self):
            super().__init__()
            self.layer = nn.ReLU()
            self.taps = taps = {}
            self.layer.register_forward_hook(lambda _, inputs, output: taps.update(relu=output))

        def forward(self, x):
            self.layer(x)
            return self.taps["relu"]

    module = Tapped()
    stale = module(X)
    assert ofi.compile(module, X)(X * 2).tolist() == [[2, 0], [6, 8]]
    assert module.taps["relu"] is stale


def test_another_thread_stays_eager_during_a_trace():
    seen = []

    def program(x):
        thread = threading.Thread(target=lambda: seen.append((X.clone().t() + 1).tolist()))
        thread.start()
        thread.join()
        return x + 1

    to_program(program, X)
    assert seen == [[[2, 4], [-1, 5]]]
