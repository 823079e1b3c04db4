# What only a real process shows: exit statuses once OneFlow has replaced sys.exit, signals, pipes
# and terminals.
# REQUIRES: oneflow, slow
# RUN: %pytest %s

import json
import os
import re
import signal
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

from oneflow_iree.toolchain import find_toolchain

INPUTS = Path(__file__).parent / "Inputs"
SCRIPTS = Path(sysconfig.get_path("scripts"))


def start(line, **options):
    program, *words = line.split()
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, **options}
    return subprocess.Popen([SCRIPTS / program, *words], cwd=INPUTS, text=True, **options)


def run(line, **options):
    with start(line, **options) as process:
        stdout, stderr = process.communicate()
    return process.returncode, stdout, stderr


@pytest.mark.parametrize(
    ("line", "text"),
    [
        ("oneflow-iree --version", r"oneflow-iree \d+\.\d+"),
        ("oneflow-iree verify --help", "--expect"),
        ("oneflow-translate --help", "--print-locations"),
    ],
)
def test_help_and_version_import_nothing_slow(line, text, monkeypatch):
    monkeypatch.setenv("PYTHONPROFILEIMPORTTIME", "1")
    status, stdout, imports = run(line)
    assert status == 0
    assert re.search(text, stdout)
    assert "argparse" in imports
    assert not re.search(r"\| +(numpy|iree|oneflow)$", imports, re.MULTILINE)


def test_stdout_is_only_json_and_stderr_only_steps_and_the_models_prints():
    status, stdout, stderr = run("oneflow-iree verify programs.py:chatty --input 4x4 --json")
    assert (status, json.loads(stdout)["ok"]) == (0, True)
    assert re.search(r"^Loading programs\.py \.\.\. \d+\.\d s$", stderr, re.MULTILINE)
    other_lines = {line for line in stderr.splitlines() if not re.search(r"\.\.\. [\d.]+ s$", line)}
    assert other_lines == {"from Python", "from the descriptor", "from C"}


@pytest.mark.parametrize(("name", "expected"), [("ignores_its_input", 1), ("loops_on_data", 2)])
def test_failing_statuses_come_out(name, expected):
    status, _, stderr = run(f"oneflow-iree verify programs.py:{name} --input 4")
    assert status == expected
    assert "Traceback" not in stderr


def test_ctrl_c_during_a_trace():
    def heed_ctrl_c():  # lit's workers ignore it, and their children inherit that.
        signal.signal(signal.SIGINT, signal.SIG_DFL)

    with start("oneflow-iree run programs.py:sleeps --input 4", preexec_fn=heed_ctrl_c) as process:
        assert "asleep\n" in process.stderr
        process.send_signal(signal.SIGINT)
        assert (process.stderr.read(), process.wait()) == ("interrupted\n", 130)


def test_a_request_to_terminate_unwinds_as_ctrl_c_does():
    with start("oneflow-iree run programs.py:sleeps --input 4") as process:
        assert "asleep\n" in process.stderr
        process.terminate()
        assert (process.stderr.read(), process.wait()) == ("terminated\n", 143)


def test_a_closed_pipe():
    reader, writer = os.pipe()
    os.close(reader)
    status, _, stderr = run("oneflow-translate add_weight.mlir", stdout=writer)
    os.close(writer)
    assert status == 141
    assert "Error" not in stderr


def test_a_full_disk():
    with Path("/dev/full").open("w") as full:
        status, _, stderr = run("oneflow-translate add_weight.mlir", stdout=full)
    assert status == 2
    assert stderr.endswith("error: [Errno 28] No space left on device\n")


def test_a_compiler_crash_leaves_a_reproducer(tmp_path):
    real = find_toolchain()
    for name in ("iree-opt", "iree-run-module"):
        (tmp_path / name).symlink_to(real.program(name))
    crashing = tmp_path / "iree-compile"
    crashing.write_text(
        '#!/bin/sh\ncase "$*" in *--version*|*--help*) '
        f'exec "{real.program("iree-compile")}" "$@";; esac\nkill -SEGV $$\n'
    )
    crashing.chmod(0o755)
    status, _, stderr = run(f"oneflow-iree compile add_weight.mlir --toolchain {tmp_path}")
    assert status == 2
    assert re.search(r"^error: .*crashed \(SIGSEGV\)", stderr, re.MULTILINE)
    assert Path(re.search(r"reproducer.*? (/\S+)", stderr)[1]).exists()


def test_a_bug_of_ours_is_not_a_failed_check():
    code = "from oneflow_iree.cli.reporting import *; sys.exit(exit_status(lambda: 1 / 0))"
    ended = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=False
    )
    assert ended.returncode == 70
    assert "ZeroDivisionError" in ended.stderr


def test_the_clock_ticks_on_a_terminal(monkeypatch):
    monkeypatch.setenv("TERM", "xterm")
    screen, terminal = os.openpty()
    with start("oneflow-iree run programs.py:sleeps --input 4", stderr=terminal) as process:
        os.close(terminal)
        shown = b""
        while shown.partition(b"asleep")[2].count(b"\r\x1b[K") < 2:
            shown += os.read(screen, 1024)
        process.kill()
    os.close(screen)
    assert re.search(rb"\r\x1b\[KLoading programs\.py \.\.\. [\d.]+ s\r\n", shown)
