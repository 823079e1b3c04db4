# Layers that also use the processor's adders. LLVM splits the vectors, so this runs on any CPU.
# REQUIRES: oneflow, host-cpu
# RUN: %pytest %s

import functools
from types import SimpleNamespace
from unittest.mock import patch

import numpy as np
import oneflow as flow
import oneflow.nn.functional as F
import pytest

import oneflow_iree as ofi
from oneflow_iree.checks.compare import OP_TOLERANCE, compare
from oneflow_iree.compiler import to_program
from oneflow_iree.toolchain.target import Target, VectorUnit
from oneflow_iree.transforms import pipeline, run_passes

UNIT = VectorUnit(16, 32, has_adders=True)
ROWS, TERMS, FILTERS = 64, 768, 512
TILE = 8


@pytest.fixture(autouse=True)
def with_adders():
    with patch.object(Target, "vector_unit", UNIT):
        yield


def normal(*shape, size=1.0, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape, np.float32) * size


def linear(weight):
    held = flow.tensor(weight)
    return lambda x: F.linear(x, held)


def compiled(program, x, **options):
    model = ofi.compile(program, x, **options)
    assert ("paired = true" in model.mlir("optimized")) != ("disable" in options)
    return model


def assert_matches(found, expected):
    assert compare(found, expected, OP_TOLERANCE).problem is None


def conv(channels, filters, *window, **options):
    weight, bias = normal(filters, channels, *window, size=0.03), normal(filters)
    held = flow.tensor(weight), flow.tensor(bias)
    return lambda x: (F.conv2d if len(window) == 2 else F.conv1d)(x, *held, **options).relu()


LAYERS = {
    # Five terms are left over, the last vector overlaps, and the last tile lacks rows.
    "ragged": (lambda: linear(normal(441, 401, size=0.05)), (3, 47, 401)),
    "several blocks": (lambda: linear(normal(200, 1556, size=0.02)), (75, 1556)),
    "one spare vector": (lambda: linear(normal(1040, 96, size=0.1)), (300, 96)),
    "strided": (lambda: conv(43, 200, 3, 3, stride=2, padding=1), (2, 43, 29, 31)),
    "dilated": (lambda: conv(101, 200, 2, 3, dilation=2, padding=(1, 0)), (1, 101, 17, 21)),
    "pointwise": (lambda: conv(250, 400, 1, 1, stride=(2, 3)), (1, 250, 33, 47)),
    "1-D": (lambda: conv(50, 500, 5, padding=2), (2, 50, 99)),
}


@pytest.mark.parametrize("name", LAYERS)
def test_it_matches_eager_and_has_its_own_rounding(name):
    program, x = LAYERS[name][0](), normal(*LAYERS[name][1])
    found = compiled(program, x)(x)
    assert_matches(found, program(flow.tensor(x)).numpy())
    # A wrong sum of pairs could hide behind the guard, which sums directly.
    direct = compiled(program, x, disable=["pair-terms"])(x)
    assert (found != direct)[direct != 0].mean() > 0.7


def test_dynamic_rows():
    program = linear(normal(FILTERS, TERMS, size=0.04))
    model = compiled(program, normal(ROWS, TERMS), dynamic={0: {0: "rows"}})
    for rows in (0, 1, 7, 201):
        x = normal(rows, TERMS)
        assert_matches(model(x), x @ normal(FILTERS, TERMS, size=0.04).T)


def usual_weight():
    """Its filters differ in size, as after a folded batch norm."""
    sizes = np.logspace(-8, 0, FILTERS, dtype=np.float32)
    return normal(FILTERS, TERMS) * np.random.default_rng(0).permutation(sizes)[:, None]


def deaf_weight():
    """No filter hears the first terms, and the first filter is deaf to the next ones too."""
    weight = normal(FILTERS, TERMS, size=0.04)
    weight[:, :6] = weight[0, 6:18] = 0
    return weight


@functools.cache
def both_ways(make_weight):
    program, x = linear(make_weight()), normal(ROWS, TERMS)
    return compiled(program, x), compiled(program, x, disable=["pair-terms"])


def direct_tiles(make_weight, x):
    """For each tile of rows and each panel, whether it has the bits of a direct sum."""
    found, direct = (model(x) for model in both_ways(make_weight))
    is_same = (found == direct) | (np.isnan(found) & np.isnan(direct))
    return is_same.reshape(ROWS // TILE, TILE, -1, 32).all((1, 3))


INPUTS = {
    "normal": lambda x: x,
    "after a ReLU": lambda x: np.maximum(x, 0) * np.sqrt(2),
    "nearly constant": lambda x: x * 0.1 + 1,
}


@pytest.mark.parametrize("size", [0.04, 0.4, 4])
@pytest.mark.parametrize("kind", INPUTS)
def test_each_filter_keeps_its_digits(kind, size):
    x = (INPUTS[kind](normal(ROWS, TERMS, seed=1)) * size).astype(np.float32)
    assert direct_tiles(usual_weight, x).mean() < 0.9
    exact = x.astype(float) @ usual_weight().astype(float).T
    usual = np.linalg.norm(usual_weight().astype(float), axis=1) * size
    assert (abs(both_ways(usual_weight)[0](x) - exact) / usual).max() < 2e-5


def with_row(change):
    x = normal(ROWS, TERMS, size=0.5, seed=2)
    change(x[TILE + 3])
    return x


def scaled(factor):
    return lambda row: np.multiply(row, factor, out=row)


def holding(term, value):
    return lambda row: row.put(term, value)


ODD_ROWS = {
    **{f"times {x}": scaled(x) for x in (0, 1e-42, 0.05, 12, 1e19, 1e36)},
    **{f"{x} at {i}": holding(i, x) for x in (np.nan, np.inf, -np.inf) for i in (0, 1, 767)},
    "overflows when it is scaled": holding(range(731, 768, 3), 3e38),
    "a large pair": holding([0, 1], 50),
    "drifts despite the signs": holding(range(TERMS), [4, 4, 4, 4, -4, 4]),
}


@pytest.mark.parametrize("name", ODD_ROWS)
def test_only_the_tiles_of_an_odd_row_are_summed_directly(name):
    is_direct = direct_tiles(deaf_weight, with_row(ODD_ROWS[name]))
    assert is_direct[1].all()
    assert not np.delete(is_direct, 1, 0).any()


# What cancels is mostly the row's own sum in the first, and the filters' in the second.
@pytest.mark.parametrize(("large", "others"), [(2, 0.03), (0.15, 0.002)])
def test_a_row_whose_large_terms_do_not_count_is_summed_directly(large, others):
    x = with_row(scaled(others))
    x[TILE + 3, :6] = large
    assert direct_tiles(deaf_weight, x).all(1).tolist() == [i == 1 for i in range(ROWS // TILE)]


def test_so_is_a_filter_that_meets_only_small_terms():
    x = normal(ROWS, TERMS, size=1e-5)
    x[:, 6:18] = normal(ROWS, 12, size=1.5)
    is_direct = direct_tiles(deaf_weight, x)
    assert is_direct[:, 0].all()
    assert is_direct[:, 1:].mean() < 0.5


def with_odd_filters():
    weight = normal(FILTERS, TERMS, size=0.04)
    weight[0], weight[32, 5], weight[64, -48:], weight[96] = 0, np.inf, 0, abs(weight[96])
    return weight


def test_only_the_panel_of_an_odd_filter_is_summed_directly():
    is_direct = direct_tiles(with_odd_filters, normal(ROWS, TERMS))
    assert is_direct[:, :4].all()
    assert not is_direct[:, 4:].any()


def test_whole_numbers_stay_exact():
    rng = np.random.default_rng(0)
    x, weight = (rng.integers(-1, 2, (n, TERMS)).astype(np.float32) for n in (ROWS, FILTERS))
    assert (compiled(linear(weight), x)(x) == x @ weight.T).all()


def optimized(program, *shapes, unit=UNIT):
    graph = to_program(program, *(normal(*shape) for shape in shapes))
    return run_passes(graph, pipeline(), SimpleNamespace(vector_unit=unit))


def paired(graph):
    return [op.attributes["paired"] for op in graph.ops() if "paired" in op.attributes]


USUAL = normal(FILTERS, TERMS, size=0.04)
WEIGHTS = {
    "of one sign": abs(USUAL),
    "triangular": np.tril(USUAL),
    "zeros at a ragged end": np.pad(USUAL[:, :712], ((0, 0), (0, 48))),
    "large": USUAL * 100,
    "tiny": USUAL * 1e-20,
}


@pytest.mark.parametrize("name", WEIGHTS)
def test_weights_that_do_not_suit(name):
    assert paired(optimized(linear(WEIGHTS[name]), (ROWS, WEIGHTS[name].shape[1]))) == [False]


@pytest.mark.parametrize(
    ("rows", "terms", "filters"),
    [(32, 768, 1024), (4000, 90, 512), (4000, 768, 48), (40, 4700, 256)],
)
def test_sizes_that_do_not_pay(rows, terms, filters):
    assert paired(optimized(linear(normal(filters, terms, size=0.04)), (rows, terms))) == [False]


def test_groups_and_other_processors_are_left_alone():
    assert paired(optimized(conv(200, 800, 1, 1, groups=2), (1, 400, 20, 20))) == [False]
    assert paired(optimized(linear(USUAL), (ROWS, TERMS), unit=VectorUnit(16, 32))) == [False]


@pytest.mark.parametrize(("rows", "is_paired"), [(100, True), (2, False)])
def test_a_weight_is_held_once(rows, is_paired):
    layer = linear(USUAL)
    graph = optimized(lambda x, y: (layer(x), layer(y)), (ROWS, TERMS), (rows, TERMS))
    assert paired(graph) == [is_paired] * 2
    assert sum(x.size >= USUAL.size for x in graph.variables().values()) == 1
