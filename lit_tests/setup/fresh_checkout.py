# tools/run and tools/check on a copy of the checkout, with the real package index.
# REQUIRES: slow, oneflow
# RUN: %pytest %s

import os
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


@pytest.fixture
def checkout(tmp_path):
    folder = tmp_path / "my checkout"
    shutil.copytree(ROOT, folder, ignore=shutil.ignore_patterns(".*", "build", "__pycache__"))
    shutil.copy(ROOT / ".python-version", folder)
    yield folder
    shutil.rmtree(tmp_path)


def start(checkout, tool="run", argument="--version"):
    return subprocess.Popen(
        [checkout / "tools" / tool, argument],
        cwd=checkout.parent,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
    )


def progress_of(process):
    stdout, stderr = process.communicate()
    assert process.returncode == 0, stdout + stderr
    return stderr


def test_two_runs_at_once_set_up_once_and_later_ones_only_after_a_change(checkout):
    progress = "".join(map(progress_of, [start(checkout), start(checkout)]))
    assert progress.count("Installing the pinned packages") == 1
    assert progress_of(start(checkout)) == ""

    with (checkout / "constraints.txt").open("a") as constraints:
        constraints.write("# changed\n")
    progress = progress_of(start(checkout))
    assert "Installing the pinned packages" in progress
    assert "Creating" not in progress


def test_a_killed_set_up_starts_over(checkout):
    with start(checkout) as process:
        assert any("Installing the pinned packages" in line for line in process.stderr)
        os.killpg(process.pid, signal.SIGKILL)
    assert "Creating" in progress_of(start(checkout))


def test_a_moved_checkout_is_set_up_and_configured_again(checkout):
    progress_of(start(checkout, "check", "help"))
    moved = checkout.rename(checkout.with_name("moved"))
    progress = progress_of(start(moved, "check", "help"))
    assert "Creating" in progress
    assert f"Build files have been written to: {moved}/build" in progress


def test_another_environment_is_not_overwritten(checkout):
    (checkout / ".venv").mkdir()
    (checkout / ".venv" / "mine").touch()
    process = start(checkout)
    assert "Move it away" in process.communicate()[1]
    assert process.returncode == 2
    assert (checkout / ".venv" / "mine").exists()
