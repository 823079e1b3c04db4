# REQUIRES: oneflow, host-cpu
# RUN: %pytest %s %if !slow %{ -k "not state" %}
# END.
"""`--save` writes a case as files, and names the wrong op at the case's own tolerance."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

FAULTY = Path(__file__).parents[1] / "Inputs" / "faulty_toolchain.py"
CASES = """
import numpy as np
import oneflow as flow
from oneflow_iree.testing import case, f32, model_case, seeded

case("slight", flow.maximum, np.float32([1000, 0.05]), np.float32([1000, 0]))
sizes = [{"n": 2}, {"n": 3}, {"n": 4}]
case("sizes", lambda x: -x, f32("n"), sizes=sizes, expected=lambda x: -x + (len(x) > 2))
seen, squashed = flow.zeros(3), flow.zeros(3)
keeps = lambda x: (squashed.copy_(seen.tanh()), seen.add_(x), x * 2)[2]
case("state", keeps, f32(3, low=1, high=2), sizes=[{}] * 3)
model_case("model", seeded(flow.nn.Linear(3, 2)), f32(4, 3))
"""
SAVED = ["bug/program.mlir", "--input=bug/inputs.npz"]


@pytest.fixture(autouse=True)
def _in_a_folder_with_cases(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("cases.py").write_text(CASES)


def run(status, *command):
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode == status, done.stdout + done.stderr
    return done.stdout


def save(status, name, *options):
    harness = [sys.executable, "-m", "oneflow_iree.testing", "cases.py"]
    return run(status, *harness, f"--case={name}", "--save=bug", *options)


def test_an_error_within_a_models_tolerance_is_found_and_reduced():
    run(0, sys.executable, FAULTY, "faulty", "miscompile", "arith.maximumf", "arith.minimumf")
    faulty = f"--toolchain={Path('faulty').resolve()}"
    assert "First wrong op: 'oneflow.elementwise_maximum'" in save(1, "slight", faulty)
    run(2, "oneflow-iree", "reduce", *SAVED, faulty)
    run(0, "oneflow-iree", "reduce", *SAVED, faulty, "--op-tolerance", "--keep-values")


def test_the_first_failing_sizes_are_saved_with_the_given_results():
    assert "No op is wrong" in save(1, "sizes")
    assert "tensor<3xf32>" in Path("bug/program.mlir").read_text()
    (given,), (expected,) = (np.load(f"bug/{x}.npz").values() for x in ("inputs", "expected"))
    np.testing.assert_array_equal(expected, 1 - given)


def test_a_case_is_saved_with_the_state_that_its_failing_call_found():
    run(0, sys.executable, FAULTY, "faulty", "miscompile")
    faulty = f"--toolchain={Path('faulty').resolve()}"
    failure = save(1, "state", faulty)  # The first call is right, since tanh(0) is atan(0).
    assert "' has 3 of 3" in failure.partition("    state '")[2]
    assert "First wrong op: 'oneflow.tanh'" in failure
    verify = ["oneflow-iree", "verify", *SAVED, "--expect=bug/expected.npz"]
    assert "First wrong op: 'oneflow.tanh'" in run(1, *verify, faulty)
    save(0, "state")
    run(0, *verify)


def test_a_model_is_saved_with_its_weights():
    save(0, "model")
    run(0, "oneflow-iree", "verify", *SAVED, "--expect=bug/expected.npz")
