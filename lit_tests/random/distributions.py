# What compiled programs draw, against the exact distributions and against OneFlow's own dropout.
# REQUIRES: oneflow, slow
# RUN: %pytest %s
import itertools

import numpy as np
import oneflow as flow
import pytest
from oneflow import nn
from scipy import stats

import oneflow_iree as ofi
from oneflow_iree.compiler import to_program
from oneflow_iree.ir.types import TensorType

F = nn.functional
COUNT = 60_000
LEAST_P = 1e-4
WEIGHTS = np.float32([1, 0, 2, 5, 0])


def everything(ones, weights):
    rows = weights.expand(COUNT, 5)
    return {
        "rand": flow.rand(COUNT),
        "rand64": flow.rand(COUNT, dtype=flow.float64),
        "normal": flow.normal(1.0, 3.0, COUNT),
        "uniform_": ones.clone().uniform_(-1, 3),
        "exponential_": ones.clone().exponential_(4),
        "randint": flow.randint(-2, 5, (COUNT,)),
        "randperm": flow.randperm(2000),
        "bernoulli": flow.bernoulli(ones * 0.2),
        "bernoulli_": ones.clone().bernoulli_(0.2),
        "dropout": F.dropout(ones, 0.1),
        "dropout again": F.dropout(ones, 0.1),
        "channels": F.dropout2d(ones.reshape(100, 100, 2, 3), 0.25),
        "with replacement": flow.multinomial(weights, COUNT, True),
        "without": flow.multinomial(rows, 2),
        "gumbel": F.gumbel_softmax(rows.log(), hard=True),
    }


@pytest.fixture(scope="module")
def calls():
    inputs = np.ones(COUNT, np.float32), WEIGHTS
    flow.manual_seed(0)
    model = ofi.compile(everything, *inputs)
    return model(*inputs), model(*inputs)


@pytest.fixture
def drawn(calls):
    return calls[0]


def assert_frequencies(samples, weights):
    counts, weights = np.bincount(samples.astype(int), minlength=len(weights)), np.float64(weights)
    assert not counts[weights == 0].any()
    expected = weights[weights > 0] / weights.sum() * samples.size
    assert stats.chisquare(counts[weights > 0], expected).pvalue > LEAST_P


def assert_independent(first, second):
    """Of numbers in [0, 1)."""
    assert_frequencies(np.floor(first * 8) * 8 + np.floor(second * 8), [1] * 64)


@pytest.mark.parametrize(
    ("name", "distribution"),
    [
        ("rand", stats.uniform()),
        ("rand64", stats.uniform()),
        ("normal", stats.norm(1, 3)),
        ("uniform_", stats.uniform(-1, 4)),
        ("exponential_", stats.expon(scale=1 / 4)),
    ],
)
def test_continuous_distributions(drawn, name, distribution):
    samples, (low, high) = drawn[name], distribution.support()
    assert low <= samples.min() <= samples.max() < high
    assert stats.kstest(samples, distribution.cdf).pvalue > LEAST_P
    assert samples.std() == pytest.approx(distribution.std(), rel=0.02)


def test_float64_has_all_its_digits(drawn):
    assert stats.kstest(drawn["rand64"] * 2**40 % 1, "uniform").pvalue > LEAST_P


def test_discrete_distributions(drawn):
    assert_frequencies(drawn["randint"] + 2, [1] * 7)
    assert_frequencies(drawn["bernoulli"], [4, 1])
    assert_frequencies(drawn["bernoulli_"], [4, 1])
    assert_frequencies(drawn["with replacement"], WEIGHTS)
    assert_frequencies(drawn["gumbel"].argmax(1), WEIGHTS)


def test_a_second_sample_is_drawn_from_what_the_first_has_left(drawn):
    pairs = itertools.product(enumerate(WEIGHTS), repeat=2)
    chances = [(i != j) * a * b / (WEIGHTS.sum() - a) for (i, a), (j, b) in pairs]
    assert_frequencies(drawn["without"] @ [5, 1], chances)


def test_a_permutation_has_no_order(drawn):
    order = drawn["randperm"]
    assert sorted(order) == list(range(2000))
    assert_independent(order / 2000, np.arange(2000) / 2000)


def test_dropout_drops_and_scales_as_oneflow_does(drawn):
    theirs = F.dropout(flow.ones(COUNT), 0.1).numpy()
    assert np.unique(drawn["dropout"]).tolist() == np.unique(theirs).tolist()
    assert_frequencies(drawn["dropout"] > 0, [1, 9])


def test_shapes_and_dtypes_are_oneflows():
    def program(x):
        return [
            *(flow.rand(()), flow.randn([2, 3]), flow.randn_like(x), flow.normal(0, 1, 3)),
            *(flow.randint_like(x, 5), flow.randint(2, high=5, size=(3,)), flow.randperm(0)),
            *(flow.bernoulli(x), F.gumbel_softmax(x, hard=True), F.dropout(x)),
            *(flow.multinomial(y, *how) for y in (x, x[0]) for how in [(1,), (2,), (4, True)]),
        ]

    x = flow.ones(2, 3, dtype=flow.float64)
    theirs = [TensorType.of(y.numpy()) for y in program(x)]
    assert list(to_program(program, x).output_types) == theirs


def test_a_channel_is_dropped_whole(drawn):
    channels = drawn["channels"].reshape(-1, 6)
    assert (channels == channels[:, :1]).all()
    assert channels.max() == pytest.approx(4 / 3)
    assert_frequencies(channels[:, 0] > 0, [1, 3])


def test_calls_ops_and_neighbours_are_independent(calls):
    first, second = calls
    for name in ("rand", "rand64"):
        assert_independent(first["rand"], second[name])
    assert_independent(first["rand"], first["rand64"])
    for distance in (1, 2, 16, 256):
        assert_independent(
            *first["rand"][: 2**15].reshape(-1, 2, distance).swapaxes(0, 1).reshape(2, -1)
        )
    assert_frequencies((first["dropout"] > 0) * 2 + (first["dropout again"] > 0), [1, 9, 9, 81])
    # Nor does a call repeat any draw of the one before it.
    assert len({x[name].tobytes() for x in calls for name in ("dropout", "dropout again")}) == 4
