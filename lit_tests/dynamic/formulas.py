# A formula must mean what the arithmetic that made it means, also after printing and parsing.
# RUN: %pytest %s
import operator

import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from oneflow_iree import Error
from oneflow_iree.ir.sizes import ShapeGuard, SymExpr, evaluate, parse_extent
from oneflow_iree.ir.types import TensorType

OPERATORS = st.sampled_from(
    [operator.add, operator.sub, operator.mul, operator.floordiv, operator.mod]
)
TREES = st.recursive(
    st.sampled_from("ab") | st.integers(-9, 9),
    lambda trees: st.tuples(OPERATORS, trees, trees),
    max_leaves=7,
)


def computed(tree, names):
    if isinstance(tree, tuple):
        return tree[0](computed(tree[1], names), computed(tree[2], names))
    return names.get(tree, tree)


@settings(max_examples=400, derandomize=True, database=None, deadline=None)
@given(TREES, st.integers(0, 50), st.integers(0, 50))
def test_the_normal_form_has_the_value_of_the_arithmetic(tree, a, b):
    sizes = {"a": a, "b": b}
    try:
        value = computed(tree, sizes)
    except ZeroDivisionError:
        assume(False)
    formula = computed(tree, {name: SymExpr.named(name) for name in sizes})
    assert evaluate(formula, sizes) == value
    assert parse_extent(str(formula)) == formula
    assert value >= 0 or not ShapeGuard(formula, ">=", 0).always_holds


@pytest.mark.parametrize(
    ("text", "normal"),
    [
        ("s*b*768 // (12*s)", "64*b"),
        ("((h+1)//2 + 1)//2", "(h+3)//4"),
        ("(2*n + 1)//2 - n", "0"),
        ("(b*s + b) // (s + 1)", "b"),
        ("512 - s", "512-s"),
    ],
)
def test_equal_sizes_have_one_form(text, normal):
    assert str(parse_extent(text)) == normal


@pytest.mark.parametrize(
    "text", ["", "a/2", "f(a)", "a**9", "1.5", "a//0", "True", "a+" * 300 + "a", "é"]
)
def test_other_text_is_refused(text):
    with pytest.raises(Error, match="size"):
        parse_extent(text)


def test_a_type_prints_and_parses():
    text = "[max_len+1]x3x[x]xf32"
    assert str(TensorType.parse(text)) == text
    assert TensorType.parse(text).at({"max_len": 4, "x": 2}) == TensorType.parse("5x3x2xf32")
