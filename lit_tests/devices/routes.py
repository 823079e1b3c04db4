# REQUIRES: oneflow, sshd, dask, has-qemu-aarch64, host-cpu
# RUN: %pytest %s
"""A part of the op suite, and the commands, through each way to a device."""

import json
from pathlib import Path

import numpy as np
import pytest
from lab import SCALE, Lab

from oneflow_iree.compiler import to_program

OPS = Path(__file__).parents[1] / "ops"


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    lab = Lab(tmp_path_factory.mktemp("lab"))
    try:
        lab.define("board", **lab.sshd())
        lab.tracker()
        lab.workers(("pair", "cpu"), ("pair", "cpu"), ("arm", "qemu-aarch64"), ("far", "board"))
        yield lab
    finally:
        lab.close()


@pytest.mark.parametrize("device", ["board", "tracker:pair", "tracker:arm", "tracker:far"])
def test_ops(lab, device):
    output = lab.folder / f"output-{device}"
    lit = ["lit", "-a", f"--param=device={device}", f"--param=record={output}"]
    assert " passed, 0 failed" in lab.run(*lit, OPS / "row_scales.py")


def test_a_failed_check_in_the_module_comes_back_as_its_own_error(lab):
    divide = Path(__file__).parents[1] / "compiler" / "Inputs" / "divide.mlir"
    inputs = []
    for index, tensor in enumerate(to_program(divide).input_types):
        np.save(path := lab.folder / f"zeros{index}.npy", np.zeros(tensor.shape, tensor.dtype))
        inputs.append(f"--input={path}")
    log = lab.run("oneflow-iree", "run", divide, *inputs, "--device=tracker:far", status=2)
    assert "by zero" in log


def test_bench_times_on_the_device(lab):
    output = lab.folder / "bench"
    options = ["--device=tracker:far", "--rounds=3", "-o", output]
    log = lab.run("oneflow-iree", "bench", SCALE, *options)
    results = json.loads((output / "results.json").read_text())
    assert results["environment"]["timer"] == "iree-benchmark-module"
    assert "The device tracker:far" in log


def test_a_target_that_the_workers_cannot_run_is_refused(lab):
    client = lab.client(lab.define("mismatched", key="arm", target="x86-64"))
    assert "offers aarch64 (generic), which may not run x86_64" in lab.finish(client, status=2)


def test_status_lists_each_worker(lab):
    listed = [(x["key"], x["device"], x["running_for"]) for x in lab.status()["devices"]]
    assert listed == [
        ("arm", "qemu-aarch64", None),
        ("far", "board", None),
        *[("pair", "cpu", None)] * 2,
    ]


def test_a_key_that_nobody_offers_fails_the_run(lab):
    log = lab.run("lit", "--param=device=tracker:gpu", OPS / "row_scales.py", status=2)
    assert "has the key 'gpu'; it has arm, far, pair" in log
