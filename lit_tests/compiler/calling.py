# REQUIRES: oneflow
# RUN: %pytest %s
import collections
import copy
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import oneflow as flow
import pytest
from oneflow import nn

import oneflow_iree as ofi
from oneflow_iree.compiler import Runner, to_program
from oneflow_iree.transforms import canonical

X = np.float32([[1, -2], [3, 4]])
Pair = collections.namedtuple("Pair", "left right")


@pytest.fixture(scope="module")
def double():
    return ofi.compile(lambda x: x * 2, X)


def test_tensors_give_tensors_and_arrays_give_arrays(double):
    assert isinstance(double(X), np.ndarray)
    assert isinstance(double(flow.tensor(X)), flow.Tensor)
    assert double(flow.tensor(X)).tolist() == [[2, -4], [6, 8]]


@pytest.mark.parametrize(
    "x",
    [
        X.T,
        np.asfortranarray(X),
        X.astype(">f4"),
        np.broadcast_to(X[0], (2, 2)),
        flow.tensor(X).t(),
        X[::-1, ::-1],
        np.frombuffer(b"." + X.tobytes(), "f", offset=1).reshape(2, 2),
    ],
)
def test_any_memory_layout(double, x):
    assert double(x).tolist() == [[2 * element for element in row] for row in x.tolist()]


def test_nesting_is_eagers():
    def program(pair, scale, *, named):
        return collections.OrderedDict(
            z=[pair.right * scale, None, 5], a=Pair(named["n"], (pair.left,))
        )

    model = ofi.compile(program, Pair(X, X[0]), 2, kwargs={"named": {"n": X[1]}})
    result = model(Pair(X + 1, X[1]), 2, named={"n": X[0]})
    assert type(result) is collections.OrderedDict
    assert list(result) == ["z", "a"]
    assert result["z"][0].tolist() == [6, 8]
    assert result["z"][1:] == [None, 5]
    assert result["a"].left.tolist() == [1, -2]
    assert result["a"].right[0].tolist() == [[2, -1], [4, 5]]


def test_results_keep_their_field_names():
    result = ofi.compile(lambda x: x.max(1), X)(X)
    assert (result.values.tolist(), result.indices.tolist()) == ([1, 4], [0, 1])


def test_a_new_shape_or_argument_compiles_one_new_variant():
    traces = []
    model = ofi.compile(lambda x, k: traces.append(k) or x * k, np.int32([1]), 2)
    for _ in range(2):
        assert model(np.int32([1, 2]), 2).tolist() == [2, 4]
        assert model(np.int32([1]), 3).tolist() == [3]
        assert model(np.int32([1]), 2.0).dtype == np.float32
    assert traces == [2, 2, 3, 2.0]


def test_every_variant_has_the_weights_of_the_first():
    layer = nn.Linear(2, 1, bias=False)
    nn.init.constant_(layer.weight, 1)
    model = ofi.compile(layer, X)
    nn.init.constant_(layer.weight, 5)
    assert model(X).tolist() == [[-1], [7]]
    assert model(X[:1]).tolist() == [[-1]]


def test_results_share_no_memory():
    weight = flow.ones(2)
    model = ofi.compile(lambda x: (x, x, x.reshape(-1), weight), X)
    for convert in (np.array, flow.tensor):
        x = convert(X)
        first, second, flat, returned_weight = model(x)
        for result in (first, flat, returned_weight):
            result[0] = 99
        assert x.tolist() == second.tolist() == X.tolist()
        assert model(convert(X + 1))[3].tolist() == [1, 1]
        assert second.tolist() == X.tolist()


def test_threads_get_their_own_results(double):
    with ThreadPoolExecutor(8) as pool:
        results = list(pool.map(lambda k: double(X + k), range(40)))
    np.testing.assert_array_equal(results, [(X + k) * 2 for k in range(40)])


def test_eight_threads_share_a_dynamic_model_with_a_pool_of_its_own_and_guards():
    table = flow.arange(4096.0).reshape(64, 64)
    model = ofi.compile(lambda i: table[i] * 2, np.int64([1, 2]), dynamic={0: {0: "n"}}, threads=2)

    def call(k):
        rows = np.arange(k % 70 + 1)
        if len(rows) <= 64:
            return np.array_equal(model(rows), table.numpy()[rows] * 2)
        with pytest.raises(ofi.ExecutionError, match="out of range"):
            model(rows)
        return True

    with ThreadPoolExecutor(8) as pool:
        assert all(pool.map(call, range(140)))


def test_wrong_inputs_are_refused_and_the_model_still_works(double):
    with pytest.raises(ofi.Error, match="takes 1 input tensor, but was given 2"):
        double(X, X)
    with pytest.raises(ofi.Error, match="input 0 is float64, but the model takes float32"):
        double(X.astype(np.float64))
    assert double(X).tolist() == (X * 2).tolist()


def test_a_repeated_call_still_tells_its_arrays_apart():
    model = ofi.compile(lambda x: x * 2, X)
    for _ in range(2):
        for x in (X, X[::-1], X[:1], X.astype(">f4")):
            np.testing.assert_array_equal(model(x), (x * 2).astype(np.float32), strict=True)
        with pytest.raises(ofi.Error, match="input 0 is int32"):
            model(X.astype(np.int32))


def test_stages_and_the_option_that_turns_optimisation_off():
    layer = nn.Conv2d(1, 2, 2)
    tuned, plain = (
        ofi.compile(layer, X[None, None], optimize=flag, device="cpu") for flag in (True, False)
    )
    assert "oneflow.conv2d" in tuned.mlir("oneflow")
    assert "oneflow.packed_conv" in tuned.mlir("optimized")
    # Only the spellings change.
    assert '"oneflow.conv"' in plain.mlir("optimized")
    assert plain.mlir("optimized") == canonical(to_program(layer, X[None, None])).text()
    assert "flow.dispatch" in tuned.mlir("linalg")
    assert "linalg.generic" in plain.mlir("linalg")
    with pytest.raises(ofi.Error, match="no stage 'tosa'"):
        tuned.mlir("tosa")


def graph_class(factor):
    class Graph(nn.Graph):
        def build(self, x):
            return x * factor

    return Graph


def test_runners_of_classes_with_one_name_stay_apart():
    first, second = (Runner(graph_class(k), return_numpy=True).cpu() for k in (2, 3))
    np.testing.assert_array_equal(first(flow.tensor(X)), X * 2)
    np.testing.assert_array_equal(second(flow.tensor(X)), X * 3)
    np.testing.assert_array_equal(first(flow.tensor(X[0])), X[0] * 2)


def test_runner_returns_what_it_is_asked_for():
    assert isinstance(Runner(graph_class(2)).cpu()(flow.tensor(X)), np.ndarray)
    assert isinstance(Runner(graph_class(2), return_numpy=False).cpu()(X), flow.Tensor)


@pytest.mark.parametrize("optimize", [True, False])
def test_an_update_of_a_weights_slice_leaves_the_slice_as_it_was(optimize):
    weight = flow.arange(512.0).reshape(32, 16)

    def program(x):
        rows = weight[8:24].reshape(-1)
        return flow._C.slice_update(rows, x, (16,), (48,), (1,), inplace=False), rows

    model = ofi.compile(program, np.zeros(32, np.float32), optimize=optimize)
    for number in (-1, -2):
        changed, rows = model(np.full(32, number, np.float32))
        assert rows.tolist() == list(range(128, 384))
        assert changed.tolist() == [*range(128, 144), *[number] * 32, *range(176, 384)]


def test_a_copy_is_refused_with_advice(double):
    with pytest.raises(TypeError, match=r"save\(\) it"):
        copy.deepcopy(double)
