# REQUIRES: oneflow
# RUN: %pytest %s
import numpy as np
import oneflow as flow
import pytest

import oneflow_iree as ofi
from oneflow_iree import Error
from oneflow_iree.compiler import to_program
from oneflow_iree.frontend.interpreter import Interpreter, interpret

X = np.float32([[[1, -2, 3, 0.5], [4, 5, -6, 7]]])


def results(function, *inputs, given=None, **options):
    graph = to_program(function, *inputs)
    values = interpret(graph, given or inputs, **options)
    return [values[x] for x in graph.outputs]


def test_an_op_gives_each_of_its_results():
    largest, index = results(lambda x: flow.nn.functional.max_pool1d(x, 2, return_indices=True), X)
    assert largest.tolist() == [[[1, 3], [5, 7]]]
    assert index.tolist() == [[[0, 2], [1, 3]]]


def test_the_gradients_of_a_convolution_are_those_of_autograd():
    def gradients(x, weight):
        inputs = [tensor.detach().requires_grad_() for tensor in (x, weight)]
        return flow.autograd.grad(flow.nn.functional.conv1d(*inputs).square().sum(), inputs)

    inputs = X, np.float32([[[1, 2], [-3, 0.5]]])
    assert "conv_data_grad" in to_program(gradients, *inputs).text()
    exact = gradients(*map(flow.tensor, inputs))
    for found, wanted in zip(results(gradients, *inputs), exact, strict=True):
        np.testing.assert_allclose(found, wanted.numpy(), rtol=1e-6)


def test_random_numbers_are_those_of_the_compiled_program():
    graph = to_program(lambda x: x + flow.rand(4), X)
    assert interpret(graph, [X])[graph.outputs[0]].tolist() == ofi.compile(graph, X)(X).tolist()


def test_jitter_moves_floats_by_a_rounding_error():
    (moved,) = results(flow.negative, X, jitter_seed=0)
    assert (moved != -X).any()
    np.testing.assert_allclose(moved, -X, rtol=2e-7)


def test_an_op_that_ends_oneflows_process_is_an_error_and_the_next_one_runs():
    operands = (np.int32([6, 8]), np.int32([3, 2]))
    with pytest.raises(
        Error, match=r"interpreter.py:\d+: eager cannot run 'oneflow.\w+': OneFlow crashed"
    ):
        results(lambda x, y: x % y, *operands, given=(operands[0], np.int32([0, 0])))
    assert results(lambda x, y: x % y, *operands)[0].tolist() == [0, 0]


def test_a_branch_that_cannot_take_the_sizes_fails_only_if_it_runs():
    def program(flag, x):
        return ofi.cond(flag, lambda: x.reshape(-1, 4).sum(1).sum(), x.sum)

    x = np.ones(8, np.float32)
    graph = to_program(program, np.array(True), x, dynamic={1: {0: "n"}}).at({"n": 7})
    graph.verify()
    assert interpret(graph, [np.array(False), x[1:]])[graph.outputs[0]] == 7
    with pytest.raises(Error, match=r"eager cannot run 'oneflow\.require'"):
        interpret(graph, [np.array(True), x[1:]])


def test_a_loop_that_does_not_end_is_given_up():
    graph = to_program(lambda x: ofi.while_loop(lambda y: y.sum() > 0, lambda y: (y.abs(),), x), X)
    with pytest.raises(Error, match="for at most 5 steps"):
        Interpreter(graph, most_steps=5).call([X])


def test_operands_that_do_not_fit_are_an_error():
    with pytest.raises(Error, match=r"eager cannot run 'oneflow\.matmul'"):
        results(flow.matmul, X[0], X[0].T, given=(X[0], X[0]))
