# REQUIRES: oneflow, host-cpu, slow
# RUN: %pytest %s
"""`toolchain bump` and the CMake variable, with a device that counts its jobs."""

import json
import shutil
from pathlib import Path

from oneflow_iree.toolchain import find_toolchain

ROOT = Path(__file__).parents[2]
INPUTS = ROOT / "lit_tests/toolchain/Inputs"


def test_a_bump_runs_its_cases_and_its_models_on_the_device(lab, monkeypatch):
    gate, toolchain = lab.gated("board"), find_toolchain().folder
    shutil.copytree(INPUTS / "suite", lab.folder / "lit_tests")
    monkeypatch.chdir(lab.folder)
    bump = ["oneflow-iree", "toolchain", "bump", toolchain, "--base", toolchain, "--device=board"]
    model = ["--max-slowdown=inf", "--model", f"{INPUTS}/net.py:build", "2x16"]
    for options, count in ((["--filter=ops.py"], 5), (["--filter=net.py", *model], 1)):
        before = gate.events.count("end")
        lab.run(*bump, *options, "-o", "out")
        cases = json.loads(Path("out/report.json").read_text())["cases"]
        assert {case["status"] for case in cases} == {"passing"}
        assert gate.events.count("end") - before >= 2 * count


def test_a_build_folder_runs_the_suite_on_its_device(lab):
    gate, build = lab.gated("board"), lab.folder / "build"
    lab.run("cmake", "-GNinja", "-S", ROOT, "-B", build, "-DONEFLOW_IREE_DEVICE=board")
    lab.run("ninja", "-C", build, "check-ops", LIT_OPTS="--filter=row_scales")
    assert gate.events
