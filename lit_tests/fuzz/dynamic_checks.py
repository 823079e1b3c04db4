# The dynamic mode finds faults that show only at some sizes, and its programs stand alone.
# REQUIRES: oneflow, host-cpu, slow
# RUN: %pytest -o pythonpath=%S/../Inputs %s

import ast
import subprocess
import sys

import pytest
from faulty_toolchain import faulty_toolchain

from oneflow_iree.checks.fuzz.checking import FuzzWorker
from oneflow_iree.checks.fuzz.dynamic.checking import check_dynamic
from oneflow_iree.checks.fuzz.dynamic.generator import write_dynamic
from oneflow_iree.checks.fuzz.script import DynamicScript, execute
from oneflow_iree.checks.fuzz.summary import DynamicSummary
from oneflow_iree.toolchain import find_toolchain

SOURCE = """
import os
import oneflow as flow
memory = flow.zeros(2)
def inputs(n):
    return [flow.arange(n).float() + 1]
def program(x):
    {first_line}
    return [{result}]
dynamic, example = {{0: {{0: "n"}}}}, {{"n": 8}}
calls = [{{"n": n}} for n in (8, 1, 6, 1000)]
"""


@pytest.fixture
def check(tmp_path):
    def run(result, first_line="pass", toolchain=None):
        script = DynamicScript(0, 0, SOURCE.format(result=result, first_line=first_line))
        toolchain = find_toolchain(toolchain)
        with FuzzWorker(toolchain, 120, tmp_path / "cache") as worker:
            summary = DynamicSummary(0, toolchain)
            summary.add(check_dynamic(worker, script))
        return summary

    return run


def test_a_value_that_is_wrong_at_other_sizes_than_the_example(check, tmp_path):
    folder = faulty_toolchain(tmp_path / "iree", "miscompile", r"1\.000000e\+02", "5.000000e+01")
    summary = check("x.clamp(max=100.0)", toolchain=folder)
    assert "calls: 4: 3 matched, 0 refused, 0 both failed, 0 not compared, 1 failed" in str(summary)
    assert "finding 1: wrong value: at n=1000, output 0 has 950 of 1000 elements" in str(summary)
    assert not summary.ok


def test_an_answer_where_eager_raises_is_a_finding(check):
    summary = check("x * 2", "assert x.is_lazy or len(x) != 6")
    assert "at n=6, it answers, but eager raises AssertionError" in str(summary)


def test_a_call_that_eager_does_not_survive_costs_only_itself(check):
    summary = check("x.reshape(-1, 2)", "x.is_lazy or len(x) != 6 or os.abort()")
    assert "calls: 4: 2 matched, 0 refused, 1 both failed, 1 not compared, 0 failed" in str(summary)
    assert summary.ok


def test_state_is_carried_from_call_to_call_and_set_right_after_one_that_fails(check):
    summary = check("x.reshape(-1, 2) + memory", "memory.add_(x.sum() % 7)")
    assert "calls: 4: 3 matched, 0 refused, 1 both failed, 0 not compared, 0 failed" in str(summary)


def test_a_run_of_refusals_shows_nothing(check):
    summary = check("x + flow.tensor(x.numpy())")
    assert "program refused (1): " in str(summary)
    assert str(summary).endswith("FAIL: no call was compared")


def test_programs_are_seeded_and_know_whether_they_branch():
    scripts = [write_dynamic(3, number) for number in range(150)]
    assert scripts[7] == write_dynamic(3, 7) != write_dynamic(4, 7)
    deciding = (ast.If, ast.IfExp, ast.Assert, ast.For, ast.Try, ast.BoolOp, ast.Dict, ast.Set)
    for script in scripts:
        (program,) = (
            x for x in ast.parse(script.source).body if getattr(x, "name", "") == "program"
        )
        assert script.has_branch or not any(isinstance(x, deciding) for x in ast.walk(program))
        sizes = {size for call in execute(script.source)["calls"] for size in call.values()}
        assert (min(sizes), max(sizes)) == (0, 1_000_000)
    assert 60 < sum(script.has_branch for script in scripts) < 100


def test_a_printed_program_runs_alone(tmp_path):
    printing = ["oneflow-iree", "fuzz", "--dynamic", "--print=2"]
    (script := tmp_path / "program.py").write_bytes(subprocess.check_output(printing))
    printed = subprocess.check_output([sys.executable, script], text=True)
    assert "{'n': 1000000} compiled [" in printed
    assert "{'n': 1000000} eager [" in printed
