# REQUIRES: oneflow
# RUN: %pytest %s
import contextlib
import functools
import inspect
import queue

import numpy as np
import oneflow as flow
import pytest
from oneflow import nn, rand, randn  # By these names, they miss their decompositions.
from oneflow.nn.functional import dropout

import oneflow_iree as ofi
from oneflow_iree.compiler import to_program

X = np.ones((2, 3), np.float32)
WEIGHT = flow.ones(2, 3)


class Counter(nn.Module):
    def __init__(self, update):
        super().__init__()
        self.register_buffer("count", flow.ones(3))
        self.update = update

    def forward(self, x):
        self.update(self)
        return x + self.count


@pytest.mark.parametrize(
    ("program", "message"),
    [
        (lambda x: x * x.numpy().sum(), "data-dependent value"),
        (lambda x: x * len(range(x.long()[0, 0])), "data-dependent shape"),
        (lambda x: x.cuda(), "moves a tensor to CUDA"),
        (lambda x: x.to("cuda:0"), "moves a tensor to CUDA"),
        (lambda x: x * WEIGHT + rand(2, 3), "'oneflow.uniform' is not supported"),
        (
            lambda x: dropout(x * WEIGHT, 0.5, True),
            "dropout in training mode.*pass it training=False",
        ),
        (lambda x: x * WEIGHT + flow.ones(4), r"cannot broadcast the shapes \(2, 3\) and \(4,\)"),
        (
            lambda x: (x * WEIGHT).reshape(7),
            r"tracing on \(2x3xf32\) failed: .*invalid for input of size 6",
        ),
        (lambda x: x * WEIGHT * {}["scale"], "KeyError: 'scale'"),
        (lambda x: ofi.compile(flow.relu, X), "while OneFlow is tracing"),
    ],
)
def test_error_names_cause_and_line_and_leaves_the_process_usable(program, message):
    with pytest.raises(ofi.Error, match=message) as caught:
        to_program(program, X)
    source = caught.value.diagnostics[0].source
    assert (source.file, source.line) == (__file__, inspect.getsourcelines(program)[1])
    assert len(str(caught.value)) < 500
    assert to_program(lambda x: x * WEIGHT, X).weights["tensor#0"].tolist() == X.tolist()


def test_a_refusal_names_its_module_and_leaves_the_model_as_it_was():
    model = nn.Sequential(nn.BatchNorm1d(3), nn.ReLU())
    model[1].register_forward_pre_hook(lambda _, inputs: inputs[0].numpy())
    with pytest.raises(ofi.Error, match=r"in module '1'"):
        to_program(model, X)
    assert model.training
    assert model[0].num_batches_tracked.item() == 0


def test_every_unsupported_op_is_listed():
    with pytest.raises(ofi.Error, match=r"(?s)oneflow\.uniform.*oneflow\.normal"):
        to_program(lambda x: x + rand(3) + randn(3), X)


@pytest.mark.parametrize(
    ("update", "message"),
    [
        (lambda self: setattr(self, "count", self.count.double() + 1), "changes 'count'"),
        (lambda self: setattr(self.count, "data", self.count + 1), r"assigning to \.data"),
    ],
)
def test_state_is_refused_and_left_as_it_was(update, message):
    module = Counter(update)
    with pytest.raises(ofi.Error, match=message):
        to_program(module, X)
    assert module.count.tolist() == [1, 1, 1]


class Keeping(nn.Module):
    def __init__(self, step, kept=None):
        super().__init__()
        self.step, self.kept = step, kept

    def forward(self, x):
        result, self.kept = self.step(x, self.kept)
        return result


def append(x, kept):
    kept["seen"].append(x)
    return flow.cat(kept["seen"]).sum(0), kept


@pytest.mark.parametrize(
    "module",
    [
        Keeping(lambda x, kept: (kept[0] + x, (kept[0] + x,)), (flow.zeros(3),)),
        Keeping(lambda x, kept: (x - (x if kept is None else kept), x)),
        Keeping(lambda x, kept: (x * kept, kept + 1), 1),
        Keeping(lambda x, kept: ((flow.tensor([1.0]) if kept is None else kept).add_(1),) * 2),
        Keeping(lambda x, kept: ([x] * kept, kept + 1), 1),
        Keeping(append, {"seen": []}),
    ],
)
def test_state_in_any_attribute_is_refused(module):
    before = repr(module.kept)
    with pytest.raises(ofi.Error, match=r"changes 'kept.*keeps only tensors"):
        to_program(module, X)
    assert repr(module.kept) == before


@pytest.mark.parametrize(
    "module",
    [
        Keeping(lambda x, kept: (x + (table := flow.arange(3) if kept is None else kept), table)),
        Keeping(lambda x, kept: (x + flow.tensor([0, 1, 2]), x)),
        Keeping(lambda x, kept: (x + flow.arange(3), kept + 1), 0),
    ],
)
def test_caches_and_records_are_not_state(module):
    assert ofi.compile(module, X)(X).tolist() == [[1, 2, 3]] * 2


class Dropping(nn.Module):
    def forward(self, x):
        return dropout(x, 0.5)


def test_the_advice_on_dropout_fits_the_modules_mode():
    with pytest.raises(ofi.Error, match=r"call \.eval\(\) on the module"):
        to_program(nn.Sequential(Dropping()), X)
    with pytest.raises(ofi.Error, match=r"training=self\.training") as caught:
        to_program(nn.Sequential(Dropping()).eval(), X)
    assert "call .eval()" not in str(caught.value)


def test_a_traced_tensor_that_cannot_be_taken_back_is_explained():
    sent = queue.SimpleQueue()
    to_program(lambda x: sent.put(x * 2) or x, X)
    left = sent.get()
    with pytest.raises(ofi.Error, match="an earlier trace left"):
        to_program(lambda x: x + left, X)


@pytest.mark.parametrize(
    ("program", "shape"),
    [
        (lambda x: x.split(0), (2, 3)),
        (lambda x: x + object(), (2, 3)),
        (lambda x: x.reshape(x.shape[0], -1), (0, 3, 4)),
    ],
)
def test_a_crash_of_oneflow_is_an_error(program, shape):
    with pytest.raises(ofi.Error, match="this call crashes OneFlow") as caught:
        ofi.compile(program, np.ones(shape, np.float32))
    source = caught.value.diagnostics[0].source
    assert (source.file, source.line) == (__file__, inspect.getsourcelines(program)[1])


def test_a_crash_at_a_later_call_leaves_the_model_usable():
    model = ofi.compile(lambda x: x.reshape(x.shape[0], -1), X[..., None])
    with pytest.raises(ofi.Error, match="divides by zero"):
        model(X[:0, :, None])
    assert model(X[..., None]).tolist() == X.tolist()


def test_a_crash_of_eager_is_an_error_of_verify():
    with pytest.raises(ofi.Error, match=r"refusals\.py:\d+: eager execution failed.*singular"):
        ofi.verify(lambda x: (flow.linalg.inv(flow.zeros(2, 2)), x + 1)[1], X)


def with_fallback(attempt):
    def program(x):
        try:
            return attempt(x)
        except Exception:
            return x

    return program


def suppressing(x):
    with contextlib.suppress(Exception):
        x = x / x.numpy().max()
    return x


@pytest.mark.parametrize(
    "program",
    [
        with_fallback(lambda x: x * np.asarray(x).sum()),
        with_fallback(lambda x: x * sum(map(float, x[0]))),
        suppressing,
    ],
)
def test_a_refusal_that_the_program_catches_still_counts(program):
    with pytest.raises(ofi.Error, match=r"refusals\.py:\d+: .*the program catches that error"):
        to_program(program, X)


@pytest.mark.parametrize(
    "attempt", [lambda x: x.reshape(7), lambda x: x + flow.ones(4), lambda x: x * {}["scale"]]
)
def test_an_error_that_eager_has_too_may_be_caught(attempt):
    assert to_program(with_fallback(attempt), X).ops() == []


class Doubling(nn.Graph):
    def build(self, x):
        return x * 2


@pytest.mark.parametrize(
    ("program", "inputs", "message"),
    [
        (nn.ReLU, [X], "cannot compile the class ReLU"),
        (functools.partial(Doubling()), [X], "calls an nn.Graph"),
        (nn.Conv1d(1, 1, 4), [X[:1, None]], "1x1x3xf32 is too small"),
        (nn.Conv1d(1, 1, 9), [X[:1, None]], "too small"),
        (42, [X], "cannot compile a value of type int"),
        (nn.ReLU(), [X, X], "takes 2 positional arguments but 3 were given"),
        (nn.ReLU(), [X.astype(np.int16)], "dtype int16 is not supported"),
        (lambda x, options: x, [X, {1, 2}], "cannot pass a set"),
        (lambda x: object(), [X], "returns a value of type object"),
        (lambda x: np.ones(2), [X], "returns a value of type ndarray"),
    ],
)
def test_bad_program_or_arguments(program, inputs, message):
    with pytest.raises(ofi.Error, match=message):
        to_program(program, *inputs)
