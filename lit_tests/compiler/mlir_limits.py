# MLIR that is past a limit on input is refused before anything recurses or grows.
# RUN: %pytest %s
import numpy as np
import pytest

import oneflow_iree as ofi
import oneflow_iree.ops
from oneflow_iree.ir.parser import parse_graph


def negation(rank=1, attributes="", location=""):
    tensor = f"tensor<{'1x' * (rank - 1)}2xf32>"
    return f"""func.func @main(%x: {tensor}) -> {tensor} {{
      %y = "oneflow.negative"(%x) {{{attributes}}} : ({tensor}) -> {tensor} {location}
      return %y : {tensor}
    }}
    """


def aliases(first, step, count, sign="#"):
    lines = [f"{sign}a{i + 1} = {step.replace('@', f'{sign}a{i}')}\n" for i in range(count)]
    return f"{sign}a0 = {first}\n{''.join(lines)}"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (negation(rank=100), r"f\.mlir:1: a tensor has 100 axes, and the limit is 32"),
        (negation(1, f"a = dense<1> : tensor<{'1x' * 100}i32>"), r"f\.mlir:2: cannot read an attr"),
        (aliases("1", "[@]", 5000) + negation(1, "a = #a5000"), r"f\.mlir:102: .* through aliases"),
        (aliases("1", "// =\n {b = @}", 5000), "100 deep, through aliases"),
        (aliases("f32", "tuple<@>", 5000, "!"), "100 deep, through aliases"),
        (aliases("loc(unknown)", 'loc("module"(@))', 5000), "100 deep, through aliases"),
        (aliases("1", "[@, @]", 60) + negation(1, "a = #a60"), "aliases expand to more than"),
        ("#a = " + "[affine_set<(d0) : (d0 >= 0, d0 >= 0)>, " * 5000, "more than 100 deep"),
    ],
    ids=range(8),
)
def test_past_a_limit(text, message):
    with pytest.raises(ofi.Error, match=message):
        parse_graph(text, "f.mlir")


def test_aliases_within_the_limits_are_read():
    text = aliases('loc("net.py":7:0)', 'loc("layer"(@))', 40) + negation(location="loc(#a40)")
    assert parse_graph(text, "f.mlir").ops()[0].source.line == 7


def test_the_highest_rank_runs(tmp_path):
    (tmp_path / "f.mlir").write_text(negation(rank=32))
    x = np.float32([1, -2]).reshape(*[1] * 31, 2)
    np.testing.assert_array_equal(ofi.compile(tmp_path / "f.mlir")(x), -x, strict=True)
