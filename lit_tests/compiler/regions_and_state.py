# Control flow, entry points and state, from .mlir files to results.
# RUN: %pytest %s
import pickle
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import oneflow_iree as ofi
from oneflow_iree.compiler import to_program
from oneflow_iree.ir.parser import parse_graph

INPUTS = Path(__file__).with_name("Inputs")
CONDITIONAL, LOOP, ENTRY_POINTS = (
    INPUTS / f"{name}.mlir" for name in ("conditional", "loop", "entry_points")
)
ONES = np.ones(2, np.float32)
either_way = pytest.mark.parametrize("optimize", [True, False])


@either_way
def test_a_conditional_takes_the_branch_that_its_input_chooses(optimize):
    model = ofi.compile(CONDITIONAL, optimize=optimize)
    x = np.array([[1, 2], [5, -1]], np.float32)
    assert_array_equal(model(x), [[7, 6], [2, 0]])
    assert_array_equal(model(-x), x)


@either_way
def test_a_loop_runs_for_as_long_as_its_data_says(optimize):
    model = ofi.compile(LOOP, optimize=optimize)
    for start, steps, size in [(1, 0, 3), (6, 8, 1), (27, 111, 70), (6, 8, 0)]:
        step = np.arange(1, size + 1, dtype=np.float32)
        total, same = model(np.array(start), step)
        assert_array_equal(total, np.arange(1, size + 1) * (steps + 1))
        assert_array_equal(same, np.arange(1, size + 1))
        assert_array_equal(step, same)


@either_way
def test_entry_points_share_a_parameter_and_their_state(optimize):
    model = ofi.compile(ENTRY_POINTS, optimize=optimize)
    add, restart = (model.entry_points[name] for name in ("add", "restart"))
    assert_array_equal(first := add(ONES), [3, 4])
    first[:] = 99  # A result is the caller's own.
    assert_array_equal(model(ONES), [5, 7])
    assert_array_equal(restart(np.array([1])), [7])
    assert_array_equal(add(ONES), [4, 6])
    assert_array_equal(restart(np.array([0])), [4])
    assert_array_equal(add(-ONES), [0, 0])
    assert model.mlir("linalg").count("util.global private") == 1


def test_a_call_that_fails_leaves_the_state():
    model = ofi.compile(ENTRY_POINTS)
    with pytest.raises(ofi.InputError):
        model.entry_points["restart"](np.array([2]))
    assert_array_equal(model(ONES), [3, 4])


def test_threads_lose_no_update():
    model = ofi.compile(ENTRY_POINTS)
    with ThreadPoolExecutor(4) as pool:
        totals = sorted(total[0] for total in pool.map(model, [ONES] * 40))
    assert totals == list(range(3, 83, 2))


def test_a_bundle_keeps_the_state_as_it_was_saved(tmp_path):
    model = ofi.compile(ENTRY_POINTS)
    model(ONES)
    model.save(tmp_path / "model.ofi")
    model(ONES)
    loaded = ofi.load(tmp_path / "model.ofi")
    assert_array_equal(loaded.entry_points["restart"](np.array([1])), [4])
    assert_array_equal(ofi.compile(ENTRY_POINTS)(ONES), [3, 4])


@pytest.mark.parametrize(("role", "is_folded"), [("variable", True), ("parameter", False)])
def test_only_a_constant_is_packed_by_the_passes(role, is_folded):
    text = CONDITIONAL.read_text().replace("oneflow.variable", f"oneflow.{role}")
    model = ofi.compile(parse_graph(text, "model.mlir"))
    assert ('"oneflow.matmul"' not in model.mlir("optimized")) == is_folded
    assert_array_equal(model(np.eye(2, dtype=np.float32)), [[1, 0], [3, 4]])


@pytest.mark.parametrize("file", [CONDITIONAL, LOOP, ENTRY_POINTS])
def test_text_copies_and_pickles_keep_the_whole_graph(file):
    graph = to_program(file)
    text = graph.text(locations=True, weights=True)
    for same in (parse_graph(text, "-"), graph.copy(), pickle.loads(pickle.dumps(graph))):
        assert same.text(locations=True, weights=True) == text


@pytest.mark.parametrize(
    ("file", "old", "new", "message"),
    [
        (CONDITIONAL, 'negative"(%a)', 'negative"(%x)', "pass a value from outside as an operand"),
        (
            CONDITIONAL,
            "(%negated) : (tensor<2x2xf32>)",
            "() : ()",
            r"needs \(2x2xf32\) for the results of its second branch, not \(\)",
        ),
        (CONDITIONAL, "oneflow.variable", "oneflow.state", "cannot be in a region"),
        (LOOP, "(%more) : (tensor<i1>)", "(%n) : (!n)", r"\(i1\) for the result of its condition"),
        (ENTRY_POINTS, '(%new) {op_name = "total"', '(%new) {op_name = "scale"', "no .* declares"),
        (
            ENTRY_POINTS,
            'parameter"() {op_name = "scale"}',
            'state"() {op_name = "scale"}',
            "was declared with",
        ),
        (ENTRY_POINTS, "@restart", '@"re start"', "cannot name an entry point"),
    ],
)
def test_a_faulty_file_is_refused(tmp_path, file, old, new, message):
    (tmp_path / "model.mlir").write_text(file.read_text().replace(old, new))
    with pytest.raises(ofi.Error, match=message):
        ofi.compile(tmp_path / "model.mlir")
