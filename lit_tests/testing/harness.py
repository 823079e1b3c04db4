# REQUIRES: oneflow
# RUN: %pytest %s
# END.
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from oneflow_iree.testing import ExpectedFailure
from oneflow_iree.toolchain import find_toolchain
from oneflow_iree.toolchain.target import TARGET_NAMES, find_target

CASES = Path(__file__).parent / "Inputs" / "misbehaving.py"


def differential(*arguments):
    command = [sys.executable, "-m", "oneflow_iree.testing", *arguments]
    return subprocess.run(command, capture_output=True, text=True, check=False)


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    folder, real = tmp_path_factory.mktemp("toolchain"), find_toolchain()
    (folder / "iree-run-module").symlink_to(real.program("iree-run-module"))
    crash_on_777 = 'grep -qs "tensor<777x" input.mlir && kill -SEGV $$'
    compiler = shlex.quote(str(real.program("iree-compile")))
    (folder / "iree-compile").write_text(f'#!/bin/sh\n{crash_on_777}\nexec {compiler} "$@"\n')
    (folder / "iree-compile").chmod(0o755)
    return differential(CASES, "--verbose", "--timeout=10", f"--toolchain={folder}")


def test_each_case_is_reported_by_name(finished):
    assert sorted(re.findall(r"^[A-Z]+: .*", finished.stdout, re.MULTILINE)) == [
        "CRASH: crashes (capture)",
        "FAIL: breaks the compiler (compile)",
        "FAIL: no error (compare)",
        "FAIL: other error (capture)",
        "FAIL: other stage (compare)",
        "FAIL: vacuous model (compare)",
        "FAIL: wrong op (capture)",
        "FAIL: wrong value (compare)",
        "PASS: after",
        "PASS: before",
        "PASS: model",
        "PASS: other toolchain",
        "PASS: slack",
        "TIMEOUT: hangs (capture)",
        "XFAIL: known (compare)",
        "XPASS: mended",
    ]
    assert finished.stdout.endswith("5 passed, 10 failed, 1 failed as expected\n")
    assert finished.returncode == 1


def test_the_rerun_command_runs_that_case_alone(finished, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    command = re.search(r"rerun: (.*breaks the compiler.*)", finished.stdout)[1]
    again = subprocess.run(shlex.split(command), capture_output=True, text=True, check=False)
    assert "crashed (SIGSEGV)" in again.stdout
    assert again.stdout.endswith("0 passed, 1 failed\n")
    assert "tensor<777x" in Path("bug/program.mlir").read_text()


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("", [], "has no case to run"),
        ("case('a', abs)", ["--case=b"], "has no case named 'b'"),
        ("case('a', abs); case('a', abs)", [], "two cases are named 'a'"),
        ("case('a', abs)", ["--save=bug"], "--save needs exactly one --case"),
        ("case('a', abs)", ["--case=a", f"--save={__file__}"], "is not a writable folder"),
        ("case('a', abs, slow=True)", [], "has no case to run"),
    ],
)
def test_a_file_that_runs_nothing_fails(tmp_path, text, options, message):
    (tmp_path / "cases.py").write_text(f"from oneflow_iree.testing import case\n{text}")
    finished = differential(tmp_path / "cases.py", *options)
    assert finished.returncode == 2
    assert message in finished.stderr


def test_a_failure_that_needs_a_joint_module_is_reported(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(CASES.parents[2] / "Inputs")
    from faulty_toolchain import faulty_toolchain

    (file := tmp_path / "cases.py").write_text(
        "from oneflow_iree.testing import case, f32\ncase('a', abs, f32(2))\ncase('b', abs, f32(3))"
    )
    toolchain = faulty_toolchain(tmp_path / "bad", "crash", "func @case1")
    finished = differential(file, f"--toolchain={toolchain}")
    assert finished.stdout.startswith("FAIL: a and 1 more together (compile)\n")
    assert "--case=a --case=b" in finished.stdout
    assert finished.stdout.endswith("2 passed, 1 failed\n")


@pytest.mark.parametrize(
    ("options", "names"), [([], "a"), (["--slow-cases"], "ab"), (["--slow"], "abc")]
)
def test_slow_cases_run_when_asked_for(tmp_path, options, names):
    (file := tmp_path / "cases.py").write_text(
        "from oneflow_iree.testing import case, model_case\n"
        "case('a', None)\ncase('b', None, slow=True)\nmodel_case('c', None, slow=True)"
    )
    assert sorted(re.findall(r"FAIL: (\w)", differential(file, *options).stdout)) == [*names]


@pytest.mark.parametrize("target", TARGET_NAMES)
def test_a_failure_can_be_expected_on_each_target(target):
    ExpectedFailure("run", "a reason", when=(f"target-{find_target(target).architecture}",))


def test_the_device_reaches_a_file_that_compiles_by_itself(tmp_path):
    file = tmp_path / "own.py"
    file.write_text(
        "from oneflow_iree.runtime.devices import find_device\n"
        "raise RuntimeError(f'it sees {find_device().name}')\n"
    )
    assert "it sees vmvx" in differential(file, "--device=vmvx").stderr
