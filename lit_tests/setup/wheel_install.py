# A wheel built from the sdist carries the import hook, and it works outside the checkout.
# REQUIRES: slow, oneflow
# RUN: %pytest %s

import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]


def test_an_installed_wheel_imports_oneflow_quietly(tmp_path):
    def run(*command):
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
        assert done.returncode == 0, done.stderr
        return done

    run("uv", "build", "--python", sys.executable, "--out-dir", "dist", ROOT)
    run("uv", "venv", "--no-project", "--python", sys.executable, "venv")
    run("uv", "pip", "install", "--python", "venv", *tmp_path.glob("dist/*.whl"))
    done = run(
        "venv/bin/python", "-c", "import oneflow, oneflow_iree; print(oneflow_iree.__file__)"
    )
    assert done.stderr == ""
    assert Path(done.stdout).is_relative_to(tmp_path / "venv")
    shutil.rmtree(tmp_path / "venv")
