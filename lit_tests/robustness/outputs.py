# REQUIRES: host-cpu, slow
# RUN: %pytest %s
"""What a command writes costs the user no file, and odd streams cost no result."""

import os
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest


def sh(line):
    return subprocess.run(line, shell=True, capture_output=True, text=True, check=False)


@pytest.fixture(autouse=True)
def model(shell):
    return Path(shutil.copy(shell.model, "m.mlir"))


@pytest.mark.parametrize(
    "line",
    [
        "oneflow-translate m.mlir -o m.mlir",
        "oneflow-opt m.mlir -o link",
        "oneflow-translate net.py:net --input 3 -o net.py",
        "oneflow-translate . -o model.mlir",
        "oneflow-iree compile m.mlir --emit linalg -o ./m.mlir",
        "oneflow-iree compile m.ofi --emit linalg -o m.ofi",
        "oneflow-iree compile m.mlir --weights w --emit oneflow -o w",
        "oneflow-iree compile m.mlir --int8 --calibration x.npy --save-table x.npy",
        "oneflow-iree profile m.mlir --input x.npy --trace x.npy",
    ],
)
def test_an_input_is_not_replaced(line, model):
    for name in ("net.py", "model.mlir", "m.ofi", "w", "x.npy"):
        Path(name).write_text("mine")
    Path("link").symlink_to(model)
    before = {path: path.read_text() for path in Path().iterdir()}
    ended = sh(line)
    assert (ended.returncode, "it would replace the input" in ended.stderr) == (2, True)
    assert {path: path.read_text() for path in Path().iterdir()} == before


def test_a_bundle_is_saved_over_itself_and_stays_private(shell, model):
    shell.run("compile", model, "-o", "m.ofi")
    shell.run("export", model, "-o", "plain")
    Path("m.ofi").chmod(0o600)
    Path("plain").chmod(0o700)
    shell.run("compile", "m.ofi", "-o", "m.ofi")
    shell.run("export", model, "-o", "plain")
    assert [os.stat(name).st_mode & 0o777 for name in ("m.ofi", "plain")] == [0o600, 0o700]
    shell.check_result("m.ofi")


@pytest.mark.parametrize(
    "command", ["oneflow-translate", "oneflow-opt", "oneflow-iree compile --emit oneflow"]
)
@pytest.mark.parametrize("name", ["-", "/dev/stdout"])
def test_standard_output_by_name(command, name):
    ended = sh(f"echo earlier | tee out >log; {command} m.mlir -o {name} >>out 2>>log")
    assert ended.returncode == 0
    assert Path("out").read_text().startswith("earlier\nfunc.func @main")
    assert Path("log").read_text().startswith("earlier\n")


def test_a_log_is_not_replaced():
    assert sh("echo earlier >log; oneflow-translate m.mlir -o /dev/stderr 2>>log").returncode == 2
    assert Path("log").read_text().startswith("earlier\nerror: cannot write /dev/stderr")


@pytest.mark.parametrize("streams", ["2>/dev/full", "2>&-", ">&-", "<&- >&- 2>&-"])
def test_a_stream_that_is_full_or_closed(shell, streams):
    assert sh(f"oneflow-iree compile m.mlir -o m.ofi {streams}").returncode == 0
    shell.check_result("m.ofi")
    assert sh(f"oneflow-iree compile absent.mlir {streams}").returncode == 2


def test_an_output_of_an_earlier_run_is_pointed_out(shell):
    Path("out").mkdir()
    np.save("out/output1.npy", 7)
    assert "note: out/output1.npy is not of this run" in shell.check_result()
    assert np.load("out/output1.npy") == 7


def test_paths_that_are_not_utf8(shell, model, monkeypatch):
    (folder := Path(os.fsdecode(b"caf\xe9"))).mkdir()
    monkeypatch.setenv("PYTHONIOENCODING", "utf-8:strict")
    shell.run("compile", shutil.copy(model, folder), "-o", folder / "m.ofi")
    shell.check_result(folder / "m.ofi")
    assert "path is not UTF-8" in shell.run("export", model, "-o", folder / "plain", status=2)
    assert sorted(os.listdir(folder)) == ["m.mlir", "m.ofi"]


def test_an_argument_that_no_memory_holds(shell):
    huge = "tensor<9999999999x9999999999xf32>"
    Path("huge.mlir").write_text(f"func.func @f(%x: {huge}) -> {huge} {{ return %x : {huge} }}")
    assert "too large for this machine's memory" in shell.run("compile", "huge.mlir", status=2)
