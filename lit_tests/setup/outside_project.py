# The example of another project's suite, from lit and from CMake.
# REQUIRES: oneflow, host-cpu
# RUN: %pytest %s

import shutil
import subprocess
from pathlib import Path

EXAMPLE = Path(__file__).parents[2] / "examples" / "outside_project"


def test_it_passes_and_can_fail(tmp_path):
    project = shutil.copytree(EXAMPLE, tmp_path / "my project")

    def run(line, status=0):
        done = subprocess.run(
            line.split(), cwd=project, capture_output=True, text=True, check=False
        )
        assert done.returncode == status, done.stdout + done.stderr
        return done.stdout

    assert "Passed: 2" in run("lit tests")
    test = project / "tests" / "one_dispatch.mlir"
    test.write_text(test.read_text().replace("-NOT", ""))
    run("cmake -B elsewhere -G Ninja")
    output = run("cmake --build elsewhere --target check", status=1)
    assert "PASS: my project :: matches_eager.py" in output
    assert "FAIL: my project :: one_dispatch.mlir" in output
    assert (project / "elsewhere" / "tests" / "Output").is_dir()
