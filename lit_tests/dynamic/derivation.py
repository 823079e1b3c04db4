# Which formulas and conditions a trace with symbols gives, and which programs it refuses.
# REQUIRES: oneflow
# RUN: %pytest %s
import contextlib
import functools
import logging
import math
import re
import sys
from dataclasses import replace
from math import sqrt

import numpy as np
import oneflow as flow
import oneflow.nn.functional as F
import pytest

from oneflow_iree import Error
from oneflow_iree.compiler import to_program
from oneflow_iree.compiler.arguments import Arguments
from oneflow_iree.compiler.dynamic import traced
from oneflow_iree.frontend import EagerProgram
from oneflow_iree.frontend.dynamic import functions
from oneflow_iree.ir import types
from oneflow_iree.ir.sizes import ShapeGuard

TABLE = flow.ones(16, 4)


def derive(program, shape=(2, 8, 4), dynamic=None, branches=False):
    """Without `branches`, it takes only the example's side of each, as `quantize` does."""
    eager = replace(EagerProgram.of(program), is_straight=not branches)
    example = Arguments.of([np.ones(shape, np.float32)]).signature
    return traced(eager, example, dynamic or {0: {0: "b", 1: "s"}}).program


def conditions(program):
    ops = (op.attributes for op in program.ops() if op.name == "require_size")
    return [str(ShapeGuard(op["left"], op["relation"], op["right"])) for op in ops]


def at_most_20(x):
    if x.size(1) > 20:
        raise ValueError(f"{x.size(1)} is too long")
    return x + 1


def with_idle_branches(x):
    if len(x) == 1 or (x.shape[1] > 1000 and x.shape[1] > 50):
        logging.debug("unusual")
    return x * (2 if x.shape[1] % 2 else 1 + 1), x.shape[2]


def cache_of(x):
    cache = {}
    cache[len(x)] = True
    return cache


@functools.lru_cache
def causal_mask(length):
    return flow.ones(length, length).tril()


@pytest.mark.parametrize(
    ("program", "result", "required"),
    [
        (lambda x: x.flatten(0, 1), "[b*s]x4xf32", []),
        (lambda x: x[:, 1::3], "[b]x[(s+1)//3]x4xf32", ["1 <= s"]),
        (lambda x: flow.zeros(len(x) * 3 + 1), "[3*b+1]xf32", []),
        (lambda x: flow.zeros(math.ceil(x.shape[1] / 7)), "[(s+6)//7]xf32", []),
        (lambda x: x + TABLE[: x.shape[1]], "[b]x[s]x4xf32", ["s <= 16"]),
        (lambda x: x[:300_000], "[b]x[s]x4xf32", ["b <= 300000"]),
        (lambda x: x.view(len(x), x.shape[1] // 4, 16), "[b]x[s//4]x16xf32", ["s % 4 == 0"]),
        (lambda x: x.view(-1, 32), "[(b*s)//8]x32xf32", ["(b*s) % 8 == 0"]),
        (lambda x: x.squeeze(), "[b]x[s]x4xf32", ["b != 1", "s != 1"]),
        (lambda x: x[: int(len(x) * 0.8)], "[(4*b)//5]x[s]x4xf32", []),
        (lambda x: x[: int(len(x) * 0.7)], "[floor(b*0.7)]x[s]x4xf32", ["floor(b*0.7) <= b"]),
        (lambda x: x.view(*map(int, x.shape[:2]), 2, 2), "[b]x[s]x2x2xf32", []),
        (lambda x: x.view(flow.Size([1]) + x.shape), "1x[b]x[s]x4xf32", []),
        (lambda x: causal_mask(x.shape[1]), "[s]x[s]xf32", []),
        (lambda x: x / sqrt(len(x)), "[b]x[s]x4xf32", []),
        (lambda x: flow.cat([x, x[-3:]]), "[2*b]x[s]x4xf32", ["b <= 3"]),
        (lambda x: flow.tensor([min(len(x), 1)]), "1xi64", ["1 <= b"]),
        (lambda x: TABLE, "16x4xf32", []),
        (at_most_20, "[b]x[s]x4xf32", ["s <= 20"]),
        (with_idle_branches, "[b]x[s]x4xf32", []),
    ],
)
def test_formulas_and_conditions(program, result, required):
    found = derive(program)
    assert (str(found.output_types[0]), conditions(found)) == (result, required)


@pytest.mark.parametrize(
    ("question", "required"),
    [
        (lambda x: len(x) == 32, ["b != 32"]),
        (lambda x: x.size(1) & 63 == 0, ["s % 64 != 0"]),
        (lambda x: int(x.shape[0]) in {16, 32}, ["b != 16", "b != 32"]),
        (lambda x: {16: True}.get(len(x)), ["b != 16"]),
        (lambda x: 16 in cache_of(x), ["b != 16"]),
        (lambda x: max([TABLE.repeat(9, 1), x], key=flow.Tensor.numel) is x, ["4*b*s <= 576"]),
        (lambda x: np.prod(x.shape) > 10**6, ["4*b*s <= 1000000"]),
        (lambda x: x.numel() > 10**6, ["4*b*s <= 1000000"]),
        (lambda x: x.shape[0] / x.shape[1] > 1.7, ["s != 0", "10*b <= 17*s"]),
        (lambda x: x.shape == (5, 8, 4), ["b != 5"]),
        (lambda x: x.shape[0] > 500 and x.shape[1] > 500, ["b <= 500"]),
        (lambda x: sum(map(len, [x, x[0]])) > 40, ["0 < b", "b+s <= 40"]),
        (lambda x: [False, True][x.shape[1] % 2], ["s % 2 == 0"]),
        (lambda x: type(len(x)) is not int or not isinstance(x.shape, flow.Size), []),
    ],
)
def test_a_branch_becomes_a_condition(question, required):
    found = derive(lambda x: x.sin() if question(x) else x.cos())
    assert conditions(found) == required
    assert "cos" in {op.name for op in found.ops()}


def test_a_branch_that_differs_only_from_its_second_call():
    long_calls = []

    def program(x):
        if len(x) <= 100:
            return x * 1
        long_calls.append(None)
        return x * len(long_calls)

    assert conditions(derive(program, branches=True)) == ["b <= 100"]


def test_one_side_of_a_branch_writes_what_the_other_reads():
    seen = {"long": False}

    def program(x):
        if len(x) > 100:
            seen["long"] = True
            return x.sin()
        return x * (2 if seen["long"] else 3)

    assert conditions(derive(program, branches=True)) == ["b <= 100"]


@pytest.mark.parametrize(
    ("program", "branches", "required"),
    [
        (lambda x: x.sin() if len(x) in {16, 32} else x.cos(), 2, []),
        (lambda x: x[:300_000], 1, []),
        (lambda x: x + TABLE[: x.shape[1]], 0, ["s <= 16"]),
        (lambda x: x[0] if len(x) > 9 else x, 0, ["b <= 9"]),
        (lambda x: at_most_20(x.sin() if len(x) > 9 else x), 1, ["s <= 20"]),
        (lambda x: x * next((n for n in range(3, 13) if len(x) == n), 0), 8, ["b != 3", "b != 4"]),
    ],
)
def test_the_other_side_is_compiled_where_that_works(program, branches, required):
    found = derive(program, branches=True)
    count = sum(op.name == "cond" for op in found.ops())
    assert (count, conditions(found)) == (branches, required)


@pytest.mark.parametrize("shape", [(1, 1, 4), (4, 4, 4), (1, 20, 4)])
def test_an_example_whose_sizes_say_little(shape):
    """At these sizes OneFlow's C++ takes short cuts, and its numbers could be any of the sizes."""

    def program(x):
        scores = flow.einsum("bsd,btd->bst", x, at_most_20(x)) * max(1, len(x))
        return F.cross_entropy(x.transpose(1, 2), x.argmax(2), reduction="sum"), scores.mean(1)

    found, usual = (
        re.sub('reason = ".*?"', "", derive(program, x).text()) for x in (shape, (3, 7, 4))
    )
    assert found == usual


def test_sizes_may_be_printed(capsys, caplog):
    def program(x):
        message = f"{x.shape} has {len(x):2d} rows"
        assert x.ndim == 3, message
        print(message, "of %d" % x.shape[1])  # noqa: UP031
        logging.warning("%d of %s", len(x), x.shape[1] / 2)
        return x + 1

    assert conditions(derive(program)) == []
    assert "has  2<dynamic> rows of 8<dynamic>" in capsys.readouterr().out
    assert "2 of 4.0<dynamic>" in caplog.text


def with_a_caught_error(x):
    try:
        return flow.cat([x, x.transpose(0, 1)], 2)
    except RuntimeError:
        return x


def with_a_caught_refusal(x):
    try:
        return x.view(-1, 7)
    except Exception:
        return x


@pytest.mark.parametrize(
    ("program", "message"),
    [
        (lambda x: sum(x[:, i] for i in range(x.shape[1])), "'s' cannot be dynamic.*for a loop"),
        (lambda x: sum(row for row in x), "'b' cannot be dynamic.*loops over that axis"),
        (lambda x: x * int(16 in dict(cache_of(x))), "'b' cannot be dynamic"),
        (lambda x: x * int("32" in [str(len(x)), ""]), "a string that holds a dynamic size"),
        (lambda x: x * flow.tensor(np.arange(len(x)))[0], "'b' cannot be dynamic.*NumPy"),
        (lambda x: x.sin() if len({len(x), 7}) == 1 else x, "'b' cannot be dynamic"),
        (lambda x: x.sin() if len(x) == 2 else x, "'b' cannot be dynamic.*it runs other ops"),
        (lambda x: x.view(64), "'b' cannot be dynamic.*keeps the number of elements"),
        (lambda x: x.sin() if str(len(x)) == "32" else x, "a string that holds a dynamic size"),
        (lambda x: x * len(f"{x.shape}"), "a string that holds a dynamic size"),
        (lambda x: x.sin() if "32" in repr(x) else x, "a string that holds a dynamic size"),
        (with_a_caught_error, "catches an error of concat"),
    ],
)
def test_a_program_is_refused_where_a_size_cannot_be_followed(program, message):
    with pytest.raises(Error, match=message) as caught:
        derive(program)
    assert caught.value.diagnostics[0].source.file == __file__


@pytest.mark.parametrize(
    ("other_side", "cause"),
    [
        (lambda x: x.narrow(0, -2, 1), "narrow.. with a negative start"),
        (lambda x: x.sum(7), "IndexError: Dimension out of range"),
    ],
)
def test_a_side_that_fails_is_guarded_with_its_own_error(other_side, cause):
    found = derive(lambda x: x + 1 if len(x) < 5 else other_side(x), branches=True)
    (guard,) = (op for op in found.ops() if op.name == "require_size")
    assert re.search(f"it fails: {cause}", guard.attributes["reason"])


def test_a_refusal_that_the_program_catches_still_counts():
    with pytest.raises(Error, match="the reshape must divide evenly"):
        derive(with_a_caught_refusal)


def test_a_condition_that_the_example_fails_names_its_size():
    with pytest.raises(Error, match="needs b == 5, but it has b=1: only a static axis"):
        derive(lambda x: x.expand(5, -1, -1), shape=(1, 8, 4))


def test_a_size_in_a_string_among_the_results_is_refused():
    with pytest.raises(Error, match="returns a string that holds a dynamic size"):
        derive(lambda x: (x + 1, {"rows": [f"{x.shape[0]} rows"]}))


def test_a_second_trace_finds_a_size_that_a_rule_has_lost(monkeypatch):
    def forgetful(calls, function, x, diagonal):
        return calls.run("tril", function, (x, diagonal.hint), known={})

    monkeypatch.setitem(functions.RULES, "tril", forgetful)
    with pytest.raises(Error, match=r"'oneflow\.tril' differs at b=.* and at b="):
        derive(lambda x: x.tril(len(x)))


@pytest.mark.parametrize(
    ("dynamic", "message"),
    [
        ({1: {0: "n"}}, "names the input 1, which is not among the tensors of (2x8x4xf32)"),
        ({"mask": {0: "n"}}, "names the input 'mask'"),
        ({0: {3: "n"}}, "has no axis 3"),
        ({0: {0: "n", -3: "m"}}, "has two names: n and m"),
        (
            {0: {0: "n", 1: "n"}},
            "the size 'n' is 2 on axis 0 of input 0, but 8 on axis 1 of input 0",
        ),
        ({0: {0: 'a"]> b'}}, "cannot name a size"),
        ({0: [0]}, "dynamic takes the form"),
        (True, "dynamic takes the form"),
    ],
)
def test_a_wrong_request(dynamic, message):
    with pytest.raises(Error, match=re.escape(message)):
        derive(flow.relu, dynamic=dynamic)


@pytest.mark.parametrize("dynamic", [None, {0: {0: "n"}}])
def test_an_error_in_type_inference_is_reported_even_if_caught(dynamic, monkeypatch):
    weight = flow.ones(4).double()
    monkeypatch.delitem(types._BY_NAME, types.element_type("f64").oneflow_code)

    def program(x):
        y = x + weight.float()
        with contextlib.suppress(Exception):
            len(y)
        return (y.contiguous() + 1).contiguous()

    with pytest.raises(Error, match="the dtype number 3 is not supported"):
        to_program(program, np.ones((3, 4), np.float32), dynamic=dynamic)


def test_oneflow_is_left_as_it_was():
    before = dict(vars(flow.Tensor)), sys.gettrace()
    derive(flow.relu)
    assert (dict(vars(flow.Tensor)), sys.gettrace()) == before
