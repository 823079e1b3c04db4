# The coverage page counts only tests that prove something, and tells duplicates from near ones.
# REQUIRES: oneflow
# RUN: %pytest -o pythonpath=%S/../../tools %s

import pytest
from coverage_page import Coverage

HEADER = """\
# RUN@ %differential %s
import numpy as np
import oneflow as flow
from oneflow import nn
from oneflow_iree.testing import *
"""
CHECKED = """\
// RUN@ %opt | FileCheck %s
// CHECK-LABEL: @f(
// CHECK: linalg.generic
func.func @f(%a: tensor<f32>) -> tensor<f32> {
  %0 = "oneflow.relu"(%a) : (tensor<f32>) -> tensor<f32>
  return %0 : tensor<f32>
}
"""
PROOF = "case('a', flow.relu, f32(2), ops='relu')"


@pytest.fixture
def gaps(tmp_path):
    def find(about, cases=PROOF, lowering=CHECKED):
        for name, text in {"ops/a.py": HEADER + cases, "lowering/a.mlir": lowering}.items():
            (tmp_path / name).parent.mkdir()
            # lit would take the real keyword for this file's own.
            (tmp_path / name).write_text(text.replace("RUN@", "RUN" + ":"))
        return [gap for gap in Coverage.of(tmp_path).gaps() if gap.startswith(about)]

    return find


def test_an_op_with_both_tests_has_no_gap(gaps):
    assert gaps("relu ") == []


@pytest.mark.parametrize("removed", ["// CHECK: linalg.generic", "| FileCheck %s", "-LABEL"])
def test_a_function_must_be_checked(gaps, removed):
    (gap,) = gaps("relu ", lowering=CHECKED.replace(removed, ""))
    assert "no FileCheck function" in gap


def test_an_op_outside_the_core_needs_only_a_case(gaps, monkeypatch):
    monkeypatch.setattr("coverage_page.CORE_OPS", frozenset())
    assert gaps("relu ", lowering="") == []


@pytest.mark.parametrize("option", ["slow=True", "raises='x'", "xfail=ExpectedFailure('run', 'x')"])
def test_a_case_must_be_quick_and_match(gaps, option):
    (gap,) = gaps("relu ", f"{PROOF[:-1]}, {option})")
    assert "no quick case" in gap


@pytest.mark.parametrize(
    ("arguments", "count"),
    [
        ("flow.relu, f32(2)", 1),
        ("lambda x: x + n, f32(2)", 1),
        ("seeded(nn.Linear(2, 2)), f32(2)", 1),
        ("flow.relu, np.float32([np.nan])", 1),
        ("flow.relu, f32(n)", 0),
        ("flow.relu, np.float32([n])", 0),
        ("lambda x, n=n: x + n, f32(2)", 0),
        ("nn.Softmax(n), f32(2, 2, 2)", 0),
        ("flow.add, f32(2), [1, 1.0][n - 1]", 0),
    ],
)
def test_duplicates(gaps, arguments, count):
    assert len(gaps("'a: ", f"for n in (1, 2): case(str(n), {arguments})")) == count
