# REQUIRES: oneflow, host-cpu
# RUN: %pytest %s
"""Exported files run with IREE's stock program, where there is no Python and nothing of ours."""

import runpy
import shutil
import subprocess
from pathlib import Path

import numpy as np
import oneflow as flow
import pytest

from oneflow_iree.checks.compare import MODEL_TOLERANCE, compare
from oneflow_iree.cli.main import main
from oneflow_iree.toolchain import find_toolchain

NET = Path(__file__).with_name("Inputs") / "net.py"
PROGRAMS = runpy.run_path(str(NET))
IMAGE = np.random.default_rng(0).standard_normal((2, 3, 8, 8), np.float32)


def inputs(folder, *arrays):
    for index, array in enumerate(arrays):
        np.save(folder / f"in{index}.npy", array)
    return [f"--input={folder}/in{index}.npy" for index in range(len(arrays))]


def run_elsewhere(folder):
    """After a move, and with nothing on the PATH but the runtime, `dirname` and `dd`."""
    moved, programs = folder.rename(folder.with_name("on the board")), folder.with_name("bin")
    programs.mkdir()
    (programs / "iree-run-module").symlink_to(find_toolchain().program("iree-run-module"))
    for name in ("dirname", "dd"):
        (programs / name).symlink_to(shutil.which(name))
    subprocess.run([moved / "run.sh"], env={"PATH": str(programs)}, check=True)
    return [np.load(path) for path in sorted(moved.glob("output*.npy"))]


@pytest.mark.parametrize("through_bundle", [False, True])
def test_a_model_with_weights(tmp_path, through_bundle):
    model = [f"{NET}:build", "--dynamic=0:0=batch", *inputs(tmp_path, IMAGE)]
    if through_bundle:
        assert main(["compile", *model, "-o", f"{tmp_path}/m.ofi"]) == 0
        model = [f"{tmp_path}/m.ofi", model[-1]]
    assert main(["export", *model, "-o", f"{tmp_path}/out"]) == 0
    names = {path.name for path in (tmp_path / "out").iterdir()}
    assert names == {"module.vmfb", "weights.irpa", "input0.bin", "run.sh"}
    (result,) = run_elsewhere(tmp_path / "out")
    assert compare(result, PROGRAMS["build"]()(flow.tensor(IMAGE)).numpy(), MODEL_TOLERANCE).ok


def test_integers_and_booleans(tmp_path):
    arrays = np.float32([1, 2, 3]), np.int64([2, 0, 1]), np.array([True, False, True])
    assert main(["export", f"{NET}:mixed", *inputs(tmp_path, *arrays), "-o", f"{tmp_path}/o"]) == 0
    assert [x.tolist() for x in run_elsewhere(tmp_path / "o")] == [[3, -2, 2], [6, 0, 3], [0, 1, 0]]


@pytest.mark.parametrize("name", ["output0.npy", "run.sh"])
def test_a_users_own_file_of_a_familiar_name_stays(tmp_path, name):
    (tmp_path / name).write_text("mine")
    assert main(["export", str(NET.with_name("scale.mlir")), "-o", str(tmp_path)]) == 2
    assert (tmp_path / name).read_text() == "mine"


def test_only_an_earlier_export_is_replaced(tmp_path, capfd):
    command = ["export", str(NET.with_name("scale.mlir")), "-o", str(folder := tmp_path / "out")]
    assert main(command) == 0
    (folder / "output0.npy").touch()
    assert main([*command, "--target=vmvx"]) == 0
    assert not (folder / "output0.npy").exists()
    (folder / "notes.txt").touch()
    assert main(command) == 2
    assert "would be replaced, and holds notes.txt" in capfd.readouterr().err
    assert "vmvx" in (folder / "run.sh").read_text()
    assert list(tmp_path.iterdir()) == [folder]


def test_bytes_keep_their_dtypes(tmp_path):
    (tmp_path / "m.py").write_text("def f(x):\n    return x + x, x > 50\n")
    given = inputs(tmp_path, np.uint8([100, 1]))
    assert main(["export", f"{tmp_path}/m.py:f", *given, "-o", f"{tmp_path}/out"]) == 0
    found = [(x.dtype.name, x.tolist()) for x in run_elsewhere(tmp_path / "out")]
    assert found == [("uint8", [200, 2]), ("bool", [True, False])]
