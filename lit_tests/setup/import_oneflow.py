# `import oneflow` works with no LD_LIBRARY_PATH, and hides OneFlow's noise but not its errors.
# REQUIRES: oneflow, slow
# RUN: %pytest %s

import os
import signal
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

import _oneflow_iree_autoload

SITE_PACKAGES = Path(sysconfig.get_path("platlib"))
HOOK_FOLDER = Path(_oneflow_iree_autoload.__file__).parent.parent

RUN_A_GRAPH = """
class Graph(oneflow.nn.Graph):
    def build(self, x):
        return x.relu()

print(Graph()(oneflow.tensor([-1.0, 2.0])).numpy())
"""


def python(code, *options, cwd=None, **variables):
    environment = {**os.environ, "LD_LIBRARY_PATH": "", **variables}
    command = [sys.executable, *options, "-c", code]
    return subprocess.run(
        command, env=environment, cwd=cwd, capture_output=True, text=True, check=False
    )


@pytest.mark.parametrize("modules", ["oneflow", "oneflow, oneflow_iree", "oneflow_iree, oneflow"])
def test_a_whole_run_is_quiet_and_leaves_no_files(modules, tmp_path):
    done = python(f"import {modules}\n{RUN_A_GRAPH}", cwd=tmp_path)
    assert (done.returncode, done.stdout, done.stderr) == (0, "[0. 2.]\n", "")
    assert not list(tmp_path.iterdir())


def test_an_error_after_the_import_shows():
    done = python("import oneflow; oneflow.ones(2, 3) @ oneflow.ones(4, 5)")
    assert done.returncode == 1
    assert "RuntimeError" in done.stderr


def test_an_abort_during_the_import_shows():
    # OneFlow aborts from C++ when it cannot make its log folder.
    done = python("import oneflow", GLOG_logtostderr="0", GLOG_log_dir=f"{__file__}/log")
    assert done.returncode == -signal.SIGABRT
    assert "import_oneflow.py" in done.stderr
    assert "ibv_fork_init skipped" not in done.stderr


def test_a_warning_during_the_import_shows():
    done = python("import oneflow", ONEFLOW_DEBUG_KERNEL_SYNC_CHECK="1")
    assert done.returncode == 0
    [line] = done.stderr.splitlines()
    assert "ONEFLOW_DEBUG_KERNEL_SYNC_CHECK has been set" in line


def test_the_import_leaves_no_child_and_the_same_stderr():
    done = python(
        "import os, psutil\n"
        "before = os.fstat(2).st_ino\n"
        "import oneflow\n"
        "print(psutil.Process().children(), os.fstat(2).st_ino == before)"
    )
    assert done.stdout == "[] True\n"


def test_the_import_works_with_stderr_closed():
    done = python("import os; os.close(2); import oneflow; print(oneflow.ones(1).item())")
    assert done.stdout == "1.0\n"


class TestCudaLibrariesApartFromOneFlow:
    @pytest.fixture
    def import_from(self, tmp_path):
        """Imports OneFlow from a view of site-packages that lacks NVIDIA's packages."""
        view = tmp_path / "site-packages"
        (view / "oneflow").mkdir(parents=True)
        # OneFlow looks for them relative to its own folder, so that one cannot be a link.
        for entry in [*SITE_PACKAGES.iterdir(), *SITE_PACKAGES.glob("oneflow/*")]:
            if entry.parent != SITE_PACKAGES or entry.name not in ("nvidia", "oneflow"):
                (view / entry.relative_to(SITE_PACKAGES)).symlink_to(entry)

        def run(*more_folders):
            path = os.pathsep.join(map(str, [view, HOOK_FOLDER, *more_folders]))
            code = "import _oneflow_iree_autoload as hook; hook.install(); import oneflow"
            return python(code, "-S", PYTHONPATH=path)

        return run

    def test_are_found_elsewhere_on_the_path(self, import_from):
        done = import_from(SITE_PACKAGES)
        assert (done.returncode, done.stderr) == (0, "")

    def test_are_named_when_missing(self, import_from):
        done = import_from()
        if done.returncode == 0:
            pytest.skip("the system has its own cuDNN 8")
        assert "ImportError: OneFlow needs CUDA's libraries" in done.stderr
        assert "pip install nvidia-cublas-cu11==" in done.stderr
