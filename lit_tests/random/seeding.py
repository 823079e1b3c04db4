# The generator as a model's state: seeds, state_dict, bundles, and the programs that stay refused.
# REQUIRES: oneflow, slow
# RUN: %pytest %s
import copy
import random
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import oneflow as flow
import pytest
from numpy.testing import assert_array_equal
from oneflow import nn

import oneflow_iree as ofi
from oneflow_iree.compiler import to_program
from oneflow_iree.frontend import EagerProgram
from oneflow_iree.frontend.interpreter import interpret
from oneflow_iree.support.trees import TreeSpec
from oneflow_iree.testing import seeded

X = np.ones((4, 16), np.float32)
KEY = "random#key"


def network():
    return seeded(nn.Sequential(nn.Linear(16, 16), nn.Dropout())).train()


@pytest.fixture(scope="module")
def model():
    return ofi.compile(network(), X)


def two_calls(model, x=X):
    first, second = model(x), model(x)
    assert not np.array_equal(first, second)
    return np.stack([first, second])


def test_a_seed_before_compiling_holds_and_two_models_differ(model):
    module = network()
    flow.manual_seed(1)
    first, second = ofi.compile(module, X), ofi.compile(module, X)
    expected = two_calls(first)
    assert not np.array_equal(two_calls(second), expected)
    flow.manual_seed(1)
    assert_array_equal(two_calls(model), expected)


@pytest.mark.parametrize(
    "seed", [flow.manual_seed, lambda x: flow.default_generator.manual_seed(x + 9)]
)
def test_a_later_seed_holds(model, seed):
    runs = []
    for number in (1, 1, 2):
        seed(number)
        runs.append(two_calls(model))
    assert_array_equal(runs[0], runs[1])
    assert not np.array_equal(runs[0], runs[2])


def test_a_models_own_seed(model):
    model.manual_seed(1)
    expected = two_calls(model)
    flow.manual_seed(5)
    model.manual_seed(1)
    flow.Generator().manual_seed(7)
    assert_array_equal(two_calls(model), expected)
    model.manual_seed(2)
    assert not any(np.array_equal(x, y) for x in two_calls(model) for y in expected)
    with pytest.raises(ofi.Error, match="a seed is an int"):
        model.manual_seed(0.5)


def test_state_dict_and_reset(model):
    model.reset()
    first = two_calls(model)
    flow.manual_seed(3)
    saved = copy.deepcopy(model.state_dict())
    later = two_calls(model)
    network().load_state_dict(saved)
    for values in (saved, {**saved, **saved.extra}):
        flow.manual_seed(4)
        model.load_state_dict(values)
        assert_array_equal(two_calls(model), later)
    flow.manual_seed(4)
    model.reset()
    assert_array_equal(two_calls(model), first)
    ofi.compile(network().eval(), X).load_state_dict(saved)


def test_shapes_share_the_generator_and_a_bundle_continues_it(tmp_path):
    model = ofi.compile(lambda x: nn.functional.dropout(x) if len(x) < 4 else x + 1, X)
    two_calls(model, X[:2])
    key = model.state_dict().extra[KEY]
    model(X), model(X[:3])
    assert model.state_dict().extra[KEY] == key + 1
    model.save(tmp_path / "model.ofi")
    script = (
        "import sys, numpy as np, oneflow_iree as ofi; model = ofi.load('model.ofi');"
        "np.save('y.npy', [model(np.ones((2, 16), 'f')) for _ in range(2)]);"
        "assert 'oneflow' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
    assert_array_equal(np.load(tmp_path / "y.npy"), two_calls(model, X[:2]))


def test_the_compiled_generator_gives_a_published_answer():
    model = ofi.compile(lambda x: flow.randint(2**63 - 1, (1,)), X)
    model.load_state_dict({KEY: np.array(0)})
    assert model(X).item() == 0x99BA4EFE_6B200159 % 2**63


def test_verify_and_the_interpreter_get_the_same_numbers():
    assert ofi.verify(network(), X, repeats=1).ok
    graph = to_program(network(), X)
    assert_array_equal(interpret(graph, [X])[graph.outputs[0]] == 0, ofi.compile(graph)(X) == 0)


def test_backward_through_a_model_uses_the_mask_of_its_own_call():
    model = ofi.compile(nn.Dropout(), X)
    inputs = [flow.tensor(X, requires_grad=True) for _ in range(2)]
    outputs = [model(x) for x in inputs]
    sum(y.sum() for y in outputs).backward()
    for x, y in zip(inputs, outputs, strict=True):
        assert_array_equal(x.grad.numpy(), y.numpy())


def test_quantize_names_the_dropout():
    with pytest.raises(ofi.Error, match=r"random numbers.*\.eval\(\).*in module '1'"):
        ofi.quantize(network(), [X])


def test_eager_keeps_oneflows_own_numbers():
    flow.manual_seed(0)
    expected = flow.rand(3).tolist()
    flow.manual_seed(0)
    to_program(lambda x: x + 1, X)
    assert flow.rand(3).tolist() == expected

    def beside_a_thread(x):
        with ThreadPoolExecutor() as pool:
            return flow.tensor(pool.submit(lambda: flow.rand(3).tolist()).result())

    flow.manual_seed(0)
    (found,), _ = EagerProgram.of(beside_a_thread).run(TreeSpec.positional(1), [X])
    assert found.tolist() == expected


class Keeps(nn.Module):
    def __init__(self, draws_again):
        super().__init__()
        self.table, self.draws_again = None, draws_again

    def forward(self, x):
        if self.table is None:
            self.table = flow.rand(16)
        elif self.draws_again:
            flow.rand(16)
        return x + self.table


@pytest.mark.parametrize("draws_again", [False, True])
def test_a_table_that_is_drawn_once_is_not_drawn_at_each_call(draws_again):
    module = Keeps(draws_again)
    with pytest.raises(ofi.Error, match="next call gives another result"):
        to_program(module, X)
    module(flow.tensor(X))
    assert not to_program(module, X).state_names


@pytest.mark.parametrize("draw", [lambda: random.uniform(1, 2), lambda: np.random.uniform(1, 2)])  # noqa: NPY002
def test_other_generators_are_refused(draw):
    with pytest.raises(ofi.Error, match=r"draws random numbers.*use flow\.rand"):
        to_program(lambda x: nn.functional.dropout(x) * draw(), X)
