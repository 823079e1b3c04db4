# Each op of the lowering tests, with one attribute changed, is refused or gives eager's results.
# REQUIRES: oneflow, host-cpu, slow-cases
# RUN: %pytest -o pythonpath=%S/Inputs %s
from pathlib import Path

import msgspec
import pytest
from edits import Program, other_attributes
from nearby import CONFIG, difference, results_of
from single_ops import EXAMPLES, alone, is_so_in_eager, operands_of

from oneflow_iree import Error
from oneflow_iree.frontend.eager_ops import run_op
from oneflow_iree.ir import Graph

FOLDER = Path(__file__).parent / "Inputs"
VALID = msgspec.toml.decode((FOLDER / "valid_attributes.toml").read_bytes())
BOUNDS = 0, -1, -2


def changes_of(op):
    yield from other_attributes(op)
    for name, value in op.attributes.items():
        if type(value) is int and not name.startswith("int"):
            yield from ((name, x) for x in BOUNDS)
        elif type(value) is tuple and value and type(value[-1]) is int:
            yield from ((name, (*value[:-1], x)) for x in BOUNDS)
            yield name, (*value, value[-1])


def taken(op):
    """By the label of each change that is not refused. Anything but an `Error` fails the test."""
    types = [x.type for x in op.operands]
    changes = ((k, x) for k, x in dict.fromkeys(changes_of(op)) if x != op.attributes[k])
    ops = {f"{k} = {x}": alone(op, types, {k: x}, keeps_results=False) for k, x in changes}
    return {label: new for label, new in ops.items() if new}


def in_eager(op):
    try:
        return run_op(op, op.attributes, operands_of(op), None)
    except Error:
        return None


@pytest.fixture(scope="module")
def outcomes():
    """What is listed, and our results beside eager's for the rest. They share a few modules."""
    listed, programs, expected = {}, {}, {}
    for name, (op, *_) in EXAMPLES.items():
        changed, listed[name] = taken(op), set()
        for label, new in changed.items() if changed and is_so_in_eager(op) else ():
            if label in VALID.get(name, []) or (results := in_eager(new)) is None:
                listed[name].add(label)
            else:
                programs[name, label] = Program(Graph({"main": new.parent}), operands_of(new))
                # Eager pools with channels first, so its indices count in another order.
                is_moved = new.attributes.get("data_format") == "channels_last"
                expected[name, label] = results[:1] if is_moved else results
    actual = results_of({key: x.graph for key, x in programs.items()}, programs, CONFIG)
    return listed, {key: difference(actual[key][: len(x)], x) for key, x in expected.items()}


def test_what_eager_refuses_is_listed(outcomes):
    found = {name: labels for name, labels in outcomes[0].items() if labels}
    assert found == {name: set(labels) for name, labels in VALID.items()}


def test_the_rest_matches_eager(outcomes):
    assert len(outcomes[1]) > 400
    assert {key: problem for key, problem in outcomes[1].items() if problem} == {}
