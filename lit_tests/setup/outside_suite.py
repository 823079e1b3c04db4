# Another project's lit suite, built on `configure`, in a path with a space.
# REQUIRES: host-cpu, slow
# RUN: %pytest %s

import os
import re
import subprocess
from pathlib import Path

import pytest

from oneflow_iree.toolchain import find_toolchain

LIT_CFG = "from oneflow_iree.testing.lit_config import configure\nconfigure(config, lit_config)\n"
PRINT_VARIABLE = """%python -c "import os; print(os.environ['{}'])" """


@pytest.fixture
def project(tmp_path):
    folder = tmp_path / "my project"
    (folder / "tests" / "Inputs").mkdir(parents=True)
    (folder / "tests" / "lit.cfg.py").write_text(LIT_CFG)
    return folder


def write_test(project, name, *commands, footer=""):
    # Spelled in pieces, or lit would take the directive as one of this file's own.
    lines = [f"# {'RUN'}: {command}" for command in commands]
    (project / "tests" / name).write_text("\n".join([*lines, footer, ""]))


def lit(project, *options, **variables):
    environment = {**os.environ, "ONEFLOW_IREE_CACHE": "", **variables}
    return subprocess.run(
        ["lit", "-j1", "--show-all", *options, "tests"],
        cwd=project,
        env=environment,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        check=False,
    ).stdout


def verdicts(output):
    return {name: word for word, name in re.findall(r"(?m)^(\w+): my project :: (\S+)", output)}


def test_tools_work_and_can_fail(project):
    write_test(
        project, "good.mlir", "echo 'module {}' | iree-opt | FileCheck %s", footer="CHECK: mod"
    )
    write_test(
        project, "bad.mlir", "echo 'module {}' | iree-opt | FileCheck %s", footer="CHECK: func"
    )
    write_test(project, "negated.test", "not iree-compile %t.missing")
    write_test(project, "good.py", "%pytest %s", footer="def test(tmp_path): assert tmp_path")
    write_test(project, "bad.py", "%pytest %s", footer="def test(): assert False")
    write_test(project, "Inputs/helper.py", "false")
    sources = set((project / "tests").rglob("*"))
    assert verdicts(lit(project)) == {
        "good.mlir": "PASS",
        "bad.mlir": "FAIL",
        "negated.test": "PASS",
        "good.py": "PASS",
        "bad.py": "FAIL",
    }
    assert set((project / "tests").rglob("*")) == sources


def test_the_verdict_after_a_long_log_is_shown(project):
    write_test(project, "long.test", """%python -c "print('.' * 50_000, 'VERDICT'.lower())" """)
    assert "verdict" in lit(project).rpartition("." * 100)[2]
    assert "." * 200 not in lit(project, "--param=output_limit=100")


def test_features(project):
    toolchain = find_toolchain(None)
    llvm = f"llvm-{toolchain.llvm_version.split('.')[0]}"
    for feature in ("slow", llvm, "llvm-1"):
        write_test(project, f"{feature}.test", "true", footer=f"# {'REQUIRES'}: {feature}")
    usual = {"slow.test": "UNSUPPORTED", f"{llvm}.test": "PASS", "llvm-1.test": "UNSUPPORTED"}
    assert verdicts(lit(project)) == usual
    assert verdicts(lit(project, "--param=slow=0")) == usual
    assert verdicts(lit(project, "--param=slow=1")) == {**usual, "slow.test": "PASS"}


@pytest.mark.parametrize("option", ["--param=timeout=1", "--timeout=1"])
def test_a_hanging_test_is_ended(project, option):
    write_test(project, "hang.test", "sleep 300")
    assert verdicts(lit(project, option)) == {"hang.test": "TIMEOUT"}


def test_the_cache_is_with_the_output_unless_the_user_chose_one(project):
    write_test(project, "cache.test", PRINT_VARIABLE.format("ONEFLOW_IREE_CACHE"))
    assert f"| {project}/build/tests/" in lit(project)
    assert f"| {project}/mine\n" in lit(project, ONEFLOW_IREE_CACHE="mine")


def test_network_settings_reach_the_tests(project):
    write_test(project, "hub.test", PRINT_VARIABLE.format("HF_HOME"))
    assert "| my-models\n" in lit(project, HF_HOME="my-models")


def test_a_toolchain_folder_is_used_by_run_lines_and_by_python(project):
    folder = project / "other"
    folder.mkdir()
    for name in ("iree-compile", "iree-opt", "iree-run-module"):
        real = find_toolchain(None).program(name)
        (folder / name).write_text(f'#!/bin/sh\ntouch "$0.ran"\nexec "{real}" "$@"\n')
        (folder / name).chmod(0o755)
    variable = PRINT_VARIABLE.format("ONEFLOW_IREE_TOOLCHAIN")
    write_test(project, "tool.test", "echo 'module {}' | iree-opt", variable)
    output = lit(project, "--param=toolchain=other")
    assert f"| {folder}\n" in output
    assert f"executed command: '{folder}/iree-opt'" in output
    assert Path(folder, "iree-opt.ran").exists()


def test_another_filecheck_is_used(project):
    write_test(project, "check.test", "FileCheck --no-such-option")
    assert verdicts(lit(project)) == {"check.test": "FAIL"}
    assert verdicts(lit(project, "--param=filecheck=true")) == {"check.test": "PASS"}


@pytest.mark.parametrize("name", ["toolchain", "filecheck", "slow", "slow-cases", "timeout"])
def test_a_bad_parameter_is_named(project, name):
    write_test(project, "any.test", "true")
    output = lit(project, f"--param={name}=nonsense")
    assert re.search("fatal: .*nonsense", output)
    assert "Traceback" not in output
