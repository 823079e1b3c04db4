# Programs are reproducible, and hold no step that a right compiler could fail.
# REQUIRES: oneflow
# RUN: env OMP_NUM_THREADS=1 %pytest %s

import functools
import random
import re
import runpy

import numpy as np
import oneflow as flow
import pytest

from oneflow_iree.checks.compare import MODEL_TOLERANCE, OP_TOLERANCE
from oneflow_iree.checks.fuzz.conditioner import COPIES, Conditioner, RejectedError
from oneflow_iree.checks.fuzz.draft import Draft, Extremes, Operand
from oneflow_iree.checks.fuzz.generator import write_script
from oneflow_iree.checks.fuzz.recipes import layers, reductions
from oneflow_iree.checks.fuzz.script import execute
from oneflow_iree.compiler import driver
from oneflow_iree.compiler.config import Config
from oneflow_iree.frontend import trace
from oneflow_iree.runtime.devices import Device
from oneflow_iree.toolchain import find_toolchain

X = np.float32([0.3, -1.7, 1.1, 0.7, 1.9])
NETWORKS = (60, 64, 89, 141, 175, 178, 199, 236)
WITH_CONTROL_FLOW = (15, 16, 51, 52)

of_seed_5 = functools.cache(functools.partial(write_script, 5))


def source(seed, number):
    return write_script(seed, number).source


def test_a_program_depends_only_on_its_seed_and_number():
    forwards = [source(3, number) for number in range(6)]
    assert [source(3, number) for number in reversed(range(6))] == forwards[::-1]
    bodies = {text.partition("def program")[2] for text in [*forwards, source(4, 0)]}
    assert len(bodies) == 7


@pytest.mark.parametrize("number", range(5))
def test_the_source_runs_alone_and_gives_what_its_steps_gave(tmp_path, number):
    script = write_script(3, number)
    (tmp_path / "program.py").write_text(script.source)
    names = runpy.run_path(str(tmp_path / "program.py"))
    results = names["program"](*map(flow.tensor, names["inputs"]))
    results = results if isinstance(results, tuple) else [results]
    for result, expected in zip(results, script.expected, strict=True):
        np.testing.assert_array_equal(result.numpy(), expected)


def test_some_programs_return_an_input_and_some_a_weight():
    returned = " ".join(source(3, number).rpartition("return")[2] for number in range(30))
    assert set(re.findall(r"([a-z])\d", returned)) == {"v", "x", "w"}


@pytest.mark.parametrize(
    ("text", "op"), [("is_training=False) + ", "packed_conv"), ("t = [part.permute", "attention")]
)
def test_some_programs_are_networks_that_our_passes_rewrite(text, op):
    script = next(x for x in map(of_seed_5, NETWORKS) if text in x.source)
    eager, arguments = script.load()
    graph = trace(eager, arguments.signature.structure, arguments.signature.types).program
    config = Config(find_toolchain(), device=Device("avx2", target="x86-64-avx2"))
    assert script.tolerance == MODEL_TOLERANCE
    assert len([x for x in graph.ops() if x.name != "variable"]) > 15
    assert op in driver.tune(driver.optimize(graph, config), config).text()


def test_some_programs_have_control_flow_or_state():
    wanted = {"cond", "while", "scan", "define_size", "update_state"}
    for number in WITH_CONTROL_FLOW:
        script = write_script(0, number)
        traced = script.traced(script.expected)
        wanted -= {op.name for op in traced.graph.ops()}
        assert [*traced.state] == traced.graph.state_names
    assert not wanted


@pytest.mark.parametrize("spike", ["np.nan", "np.inf", "3e38", "1e-42"])
def test_some_operands_hold_extreme_values(spike):
    script = next(
        x for x in map(of_seed_5, range(300)) if spike in x.source.partition("def program")[0]
    )
    names = execute(script.source)
    weights = [x.numpy() for x in names.values() if isinstance(x, flow.Tensor)]
    assert any(Extremes.of(x) for x in [*names["inputs"], *weights])


@pytest.mark.parametrize(
    ("code", "value", "refused", "taken"),
    [
        ("x.max()", np.nan, Extremes.ORDERED, Extremes.NAN),
        ("x.sum()", 3e38, Extremes.NOT_FINITE, Extremes.HUGE_OR_TINY),
        ("x * 0", np.inf, Extremes.INFINITE, Extremes.NOT_FINITE),
    ],
)
def test_a_step_meets_and_makes_only_the_extremes_that_it_takes(code, value, refused, taken):
    step = f"result = {code}", {"x": [np.float32([1, value])] * COPIES}, True
    assert Conditioner(0).run(*step, taken)
    with pytest.raises(RejectedError, match="not finite"):
        Conditioner(0).run(*step, refused)


def on_certain_classes(recipe, seed):
    """The step that the recipe writes, and a function that runs a step."""
    x = Operand("v0", np.float32([[16.6, 0, 1], [-3, 14, 2]]))

    def evaluate(step, is_exact, dtype=np.float32):
        arrays = {"v0": x.array} | {name: y for name, (_, y) in draft.leaves.items()}
        arrays |= {name: y.astype(dtype) for name, y in arrays.items() if y.dtype.kind == "f"}
        operands = {name: [y] * COPIES for name, y in arrays.items()}
        return [y[0] for y in Conditioner(0).run(f"result = {step}", operands, is_exact)]

    draft = Draft(random.Random(seed), evaluate, focus=x)
    return recipe.write(draft), evaluate


@pytest.mark.parametrize(
    ("recipe", "call"),
    [
        (layers.loss_of_each_element, "BCELoss"),
        (layers.loss_of_classes, "CrossEntropyLoss"),
        (layers.loss_of_classes, "_C.sparse_"),
        (reductions.softmax, "log_softmax"),
    ],
)
def test_no_step_rests_on_the_last_bit_of_a_probability(recipe, call):
    steps = [x for seed in range(40) if call in (x := on_certain_classes(recipe, seed))[0]]
    assert len(steps) > 1
    for step, evaluate in steps:
        (narrow,), (wide,) = evaluate(step, True), evaluate(step, True, np.float64)
        np.testing.assert_allclose(narrow, wide, rtol=OP_TOLERANCE.of_element)


def run(first, second, is_second_exact):
    """Two steps, of which the first rounds."""
    conditioner, x = Conditioner(0), [X] * COPIES
    (y,) = conditioner.run(f"result = {first}", {"x": x}, is_exact=False)
    (z,) = conditioner.run(f"result = {second}", {"x": x, "y": y}, is_second_exact)
    return z[0]


@pytest.mark.parametrize(
    ("first", "second", "is_exact", "cause"),
    [
        ("x * 10", "y.floor()", True, "rounding"),
        ("x.exp().log()", "y > x", True, "rounding"),
        ("x / x", "y.argmax()", True, "rounding"),
        ("x + 1000", "y - 1000", False, "rounding"),
        ("x - 0.46", "y.sum()", False, "rounding"),
        ("x.exp()", "y.double()", True, "rounding"),
        ("x * 2", "y.log()", False, "not finite"),
        ("x * 2", "y[:0]", True, "empty"),
        ("x * 2", "y.reshape(2, 2)", True, "eager raises"),
    ],
)
def test_a_step_is_rejected(first, second, is_exact, cause):
    with pytest.raises(RejectedError, match=cause):
        run(first, second, is_exact)


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        ("x * 3", "y.floor()", [0, -6, 3, 2, 5]),
        ("x.exp()", "y.argmax()", 4),
        ("x * 3", "(-y).relu().argsort()", [0, 2, 3, 4, 1]),
        ("x * 3", "x == x", [True] * 5),
    ],
)
def test_clear_decisions_and_exact_ties_are_kept(first, second, expected):
    assert run(first, second, is_second_exact=True).tolist() == expected
