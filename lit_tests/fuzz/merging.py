# Which failures count as one finding, and which programs are reduced for it.
# RUN: %pytest %s

from oneflow_iree.checks.fuzz.checking import Outcome
from oneflow_iree.checks.fuzz.findings import Reduction, merge
from oneflow_iree.checks.fuzz.script import Script
from oneflow_iree.checks.reduce import Failure


def failure(kind, ops, message=""):
    return Failure(kind, message, f"{kind}: {message or ' '.join(sorted(ops.split()))}")


def merged(*programs):
    """Each is its kind, its message, its ops, and the ops that it reduces to if any."""
    asked = []

    def reduce(script):
        asked.append(script.number)
        kind, message, _, left = programs[script.number]
        return Reduction(tuple(left.split()), failure(kind, left, message)) if left else Reduction()

    outcomes = [
        Outcome(Script(0, i, ""), "failed", "", failure(kind, ops, text), frozenset(ops.split()))
        for i, (kind, text, ops, _) in enumerate(programs)
    ]
    return [[x.number for x in finding.scripts] for finding in merge(outcomes, reduce)], asked


def test_the_smallest_is_reduced_and_explains_those_with_its_ops():
    assert merged(
        ("wrong value", "", "exp relu tanh", "tanh"),
        ("wrong value", "", "abs tanh", "tanh"),
        ("wrong value", "", "abs erf relu sin", "erf"),
    ) == ([[1, 0], [2]], [1, 2])


def test_another_kind_of_failure_is_another_finding():
    assert merged(("wrong value", "", "tanh", "tanh"), ("time-out", "", "tanh", "tanh"))[0] == [
        [0],
        [1],
    ]


def test_one_message_of_the_compiler_is_one_finding():
    assert merged(("compile", "no", "sort", "sort"), ("compile", "no", "inv", "inv"))[0] == [[0, 1]]


def test_crashes_on_other_ops_stay_apart():
    assert merged(("crash", "SEGV", "sort", "sort"), ("crash", "SEGV", "inv", "inv"))[0] == [
        [0],
        [1],
    ]


def test_without_reduction_only_equal_signatures_merge():
    assert merged(
        ("wrong value", "", "tanh", ""),
        ("wrong value", "", "tanh", ""),
        ("wrong value", "", "abs tanh", ""),
    )[0] == [[0, 1], [2]]
