# Programs are reproducible, and hold no step that a right compiler could fail.
# REQUIRES: oneflow
# RUN: env OMP_NUM_THREADS=1 %pytest %s

import re
import runpy

import numpy as np
import oneflow as flow
import pytest

from oneflow_iree.checks.fuzz.generator import COPIES, Conditioner, RejectedError, write_script

X = np.float32([0.3, -1.7, 1.1, 0.7, 1.9])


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
