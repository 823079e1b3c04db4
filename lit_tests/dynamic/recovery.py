# Which formulas and conditions several traces give, and which programs they refuse.
# REQUIRES: oneflow
# RUN: %pytest %s
import math
import re

import numpy as np
import oneflow as flow
import oneflow.nn.functional as F
import pytest

from oneflow_iree import Error
from oneflow_iree.compiler import to_program

TABLE = flow.ones(16, 4)


def recover(program, shape=(2, 8, 4), dynamic=None):
    x = np.ones(shape, np.float32)
    return to_program(program, x, dynamic=dynamic or {0: {0: "b", 1: "s"}})


def conditions(program):
    ops = (op.attributes for op in program.ops() if op.name == "require_size")
    return [f"{op['left']} {op['relation']} {op['right']}" for op in ops]


def at_most_20(x):
    if x.size(1) > 20:
        raise ValueError("too long")
    return x + 1


def checked_twice(x):
    scale = 2 if x.shape[1] < 1000 else 1 + 1
    return x * scale, x.shape[2]


@pytest.mark.parametrize(
    ("program", "result", "required"),
    [
        (lambda x: x.flatten(0, 1), "[b*s]x4xf32", []),
        (lambda x: x[:, 1::3], "[b]x[(s+1)//3]x4xf32", ["1 <= s"]),
        (lambda x: flow.zeros(len(x) * 3 + 1), "[3*b+1]xf32", []),
        (lambda x: flow.zeros((x.shape[1] + 6) // 7), "[(s+6)//7]xf32", []),
        (lambda x: x + TABLE[: x.shape[1]], "[b]x[s]x4xf32", ["s <= 16"]),
        (at_most_20, "[b]x[s]x4xf32", ["s <= 20"]),
        (checked_twice, "[b]x[s]x4xf32", []),
        (lambda x: x + 1 if x.shape[0] else x, "[b]x[s]x4xf32", ["b != 0"]),
    ],
)
def test_formulas_and_conditions(program, result, required):
    found = recover(program)
    assert (str(found.output_types[0]), conditions(found)) == (result, required)


def test_an_example_at_the_limit():
    assert conditions(recover(at_most_20, (1, 20, 4))) == ["s <= 20"]


def test_a_branch_behind_a_branch_becomes_a_condition():
    found = recover(lambda x: x.sin() if x.shape[0] > 500 and x.shape[1] > 500 else x.cos())
    assert conditions(found) == ["b <= 500"]


def test_a_limit_that_no_comparison_shows():
    assert conditions(recover(lambda x: x * ([2] * 700)[len(x)])) == ["b <= 699"]


def test_sizes_that_must_be_multiples():
    found = recover(lambda x: x.view(len(x), x.shape[1] // 4, 16))
    assert conditions(found)[0] == "s-4*(s//4) == 0"


@pytest.mark.parametrize(
    ("program", "message"),
    [
        (lambda x: sum(x[:, i] for i in range(x.shape[1])), "where it runs 'oneflow.slice'"),
        (lambda x: x.sin() if x.shape[1] > 5000 else x.cos(), "'oneflow.sin' at b=.*, s=5001"),
        (lambda x: x.sin() if len(x) == 1 else x.cos(), "'oneflow.sin' at b=1,"),
        (lambda x: x.sin() if x.shape[1] == 77 else x.cos(), "'oneflow.sin' at b=.*, s=77"),
        (lambda x: x.sin() if len(x) % 2 else x.cos(), "'oneflow.(sin|cos)' at"),
        (lambda x: x.sin() if x.shape[0] == x.shape[1] else x.cos(), "'oneflow.sin' at"),
        (lambda x: x * min(1000, x.shape[1]), "'oneflow.scalar_mul' is used in another way"),
        (lambda x: x + x.shape[1] // 1000, "'oneflow.scalar_add' is used in another way"),
        (lambda x: x.sin() if x.size(1) > 500 else x.cos(), "'oneflow.sin' at b=.*, s=501"),
        (lambda x: x.sin() if x.numel() > 10**7 else x.cos(), "'oneflow.sin' at"),
        (lambda x: x.sin() if x.shape[1] ** 2 == 49 else x.cos(), "'oneflow.sin' at b=.*, s=7,"),
        (lambda x: x.sin() if len(x) > 9000 else x.cos(), "'oneflow.sin' at"),
        (lambda x: x[:, :512].sum(1), "it runs 'oneflow.(slice|narrow)' at"),
        (lambda x: flow.cat([part.softmax(1) for part in x.split(512, 1)], 1), "it runs 'oneflow."),
        (lambda x: x + x.shape[1] % 1000, "'oneflow.scalar_add' is used in another way"),
        (lambda x: (y := x.sin()) + (y if x.shape[0] == 1 else x), "'oneflow.add_n' is used in"),
        (lambda x: x.squeeze(), "at b=1, .*'oneflow.squeeze' gives"),
        (lambda x: x * flow.tensor(float(len(x))), "'oneflow.broadcast_mul' reads a tensor that"),
        (lambda x: x * math.log(x.shape[1]), "'oneflow.scalar_mul' .* follows no formula"),
        (lambda x: x.clamp(max=x.shape[1]), "'oneflow.clip_by_scalar_max' .* must be constant"),
        (lambda x: F.avg_pool1d(x.transpose(1, 2), x.shape[1]), "'kernel_size' must be constant"),
    ],
)
def test_a_program_that_changes_with_its_sizes_is_refused_at_its_op(program, message):
    with pytest.raises(Error, match=message) as caught:
        recover(program)
    assert caught.value.diagnostics[0].source.file == __file__


def test_a_size_among_the_results_is_refused():
    with pytest.raises(Error, match="what it returns beside tensors"):
        recover(lambda x: (x + 1, x.shape[0]))


def test_a_size_that_cannot_change_is_refused():
    with pytest.raises(Error, match=r"(?s)fails when the size 'b' changes.*invalid for input"):
        recover(lambda x: x.view(64), dynamic={0: {0: "b"}})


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
        recover(flow.relu, dynamic=dynamic)


def test_oneflow_is_left_as_it_was():
    before = dict(vars(flow.Tensor))
    recover(flow.relu)
    assert dict(vars(flow.Tensor)) == before
