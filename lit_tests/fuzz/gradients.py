# What the fuzzer makes of a backward pass that differs from eager's.
# REQUIRES: slow, oneflow, host-cpu
# RUN: env PYTHONPATH=%S/../Inputs %pytest %s
import json

import numpy as np
import pytest
from faulty_toolchain import faulty_toolchain
from spoilt_rules import spoilt

from oneflow_iree.checks.fuzz.checking import FuzzWorker, check_scripts
from oneflow_iree.checks.fuzz.findings import reduce_script
from oneflow_iree.checks.fuzz.gradients import BackwardCall, LeftOutError
from oneflow_iree.checks.fuzz.script import Script, source_text
from oneflow_iree.cli.main import main
from oneflow_iree.compiler import driver
from oneflow_iree.compiler.config import Config
from oneflow_iree.toolchain import find_toolchain

RANDOM = 'rng(0).uniform(1, 2, (3, 4)).astype("float32")'


def script(result):
    source = source_text("", {"x0": RANDOM}, {"w1": RANDOM}, [f"return {result}"])
    return Script(0, 0, source).backward()


def judged(script):
    call = BackwardCall.of_script(script)
    return call.judge(driver.run(call.graph, call.inputs, Config(find_toolchain())))


def test_a_wrong_rule_is_reduced_to_its_op(tmp_path):
    program = script("flow.tanh(x0 * w1).exp().sum(0)")
    assert judged(program) is None
    with spoilt("tanh", 1.01):
        failure = judged(program)
        assert "by our rule for tanh" in failure.detail
        assert reduce_script(program, Config(find_toolchain()), tmp_path, failure).ops == ("tanh",)
    x, seed = np.load(tmp_path / "inputs.npz").values()
    (expected,) = np.load(tmp_path / "expected.npz").values()
    np.testing.assert_allclose(expected, seed / np.cosh(x) ** 2, atol=1e-6)


def test_a_rule_that_gives_nothing_is_not_taken_for_an_error_of_eagers():
    with spoilt("tanh", 0):
        assert "by our rule for tanh" in judged(script("flow.tanh(x0 * 2) * 0.01 + 9")).detail


def test_a_miscompiled_backward_pass_is_reduced(tmp_path):
    toolchain = find_toolchain(
        faulty_toolchain(tmp_path / "a", "miscompile", "arith.divf", "arith.mulf")
    )
    with FuzzWorker(toolchain, 120, tmp_path / "cache") as worker:
        (outcome,) = check_scripts(worker, [script("flow.log(x0 + w1)")])
    assert outcome.failure.kind == "wrong value"
    reduction = reduce_script(outcome.script, Config(toolchain), tmp_path, outcome.failure)
    assert reduction.ops == ("div",)
    assert (tmp_path / "test.mlir").exists()


@pytest.mark.parametrize(
    ("result", "cause"),
    [
        ("(x0 - w1).relu()", "has no gradient"),
        ("flow.maximum(x0, w1)", "as at a kink"),
        ("flow.lgamma(x0) + x0", "refute eager's gradient of lgamma"),
        ("x0.half().float()", "float16"),
    ],
)
def test_what_eager_cannot_judge_is_left_out(result, cause):
    with pytest.raises(LeftOutError, match=cause):
        judged(script(result))


def test_dynamic_programs(tmp_path, capfd):
    assert main(["fuzz", "--dynamic", "--count=8", "--jobs=1", "--json", f"-o={tmp_path}"]) == 0
    found = json.loads(capfd.readouterr().out)["gradients"]
    assert found["compiled"] >= 4
    assert found["calls"]["matched"] >= 10
