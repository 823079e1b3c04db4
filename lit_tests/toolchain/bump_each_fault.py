# A toolchain that crashes, hangs or miscompiles one op is rejected by `bump` and found by `bisect`.
# REQUIRES: slow, oneflow
# RUN: %pytest %s

import json
import re
from pathlib import Path

import pytest

FAULTS = {"crash": "crash", "hang": "time-out", "miscompile": "wrong value"}
LIMIT = "--time-limit=20"


@pytest.mark.parametrize("fault", FAULTS)
def test_bump_rejects_it_and_leaves_the_pins(checkout, faulty, fault):
    candidate, before = faulty("bad", (fault, "math.floor", "math.ceil")), checkout.pins()
    done, cases = checkout.bump(candidate, "--apply", "--filter=ops", "--reruns=1", LIMIT)
    assert done.returncode == 1
    failing = {k: x["candidate"]["failure"] for k, x in cases.items() if x["status"] != "passing"}
    assert failing == {"ops.py::floor": FAULTS[fault]}
    assert checkout.pins() == before


@pytest.mark.parametrize("fault", FAULTS)
def test_bisect_finds_it(checkout, faulty, fault):
    folders = [faulty(x, (fault if x > "b" else "none", "math.floor", "math.ceil")) for x in "abcd"]
    done = checkout.run("bisect", "ops.py::floor", *folders, LIMIT, "--json")
    found = json.loads(done.stdout)
    assert found["last_good"]["name"] == str(folders[1])
    assert (found["first_bad"]["name"], found["first_bad"]["failure"]) == (
        str(folders[2]),
        FAULTS[fault],
    )


def test_the_report_names_the_wrong_op_of_a_model(checkout, faulty):
    # The products are those of our kernel when the model is optimised, and else linalg's.
    in_kernel = ("miscompile", r"vector.fma (%\w+), (%\w+), %\w+", r"arith.divf \1, \2")
    candidate = faulty("bad", ("miscompile", "arith.mulf", "arith.divf"), in_kernel)
    net = f"{Path(__file__).parent}/Inputs/net.py:build"
    options = "--filter=net.py", "--reruns=0", "--reduce=1"
    done, _ = checkout.bump(candidate, *options, "--model", net, "2x16")
    assert done.returncode == 1
    assert re.search(r"First wrong op: 'oneflow\.\w*matmul' in module '0'", done.stdout)


def test_a_mended_case_is_newly_passing(checkout, faulty):
    base, candidate = faulty("bad", ("crash", "math.floor")), faulty("good", ("none",))
    done = checkout.run("bump", candidate, "--base", base, "--filter=ops", "--reruns=1", "--json")
    cases = {case["name"]: case["status"] for case in json.loads(done.stdout)["cases"]}
    assert (done.returncode, cases["ops.py::floor"]) == (0, "newly passing")


def test_a_safe_folder_cannot_be_pinned(checkout, faulty):
    before = checkout.pins()
    done, _ = checkout.bump(faulty("sound", ("none",)), "--apply", "--filter=code")
    assert done.returncode == 2
    assert "only a release can be pinned" in done.stderr
    assert checkout.pins() == before


def test_a_model_that_crashes_by_chance_is_still_timed(checkout, faulty, tmp_path):
    candidate = faulty("once", ("crash", "util.global"))
    script, mark = candidate / "iree-compile", tmp_path / "crashed"
    script.write_text(
        script.read_text().replace("kill -SEGV $$", f"mkdir '{mark}' && kill -SEGV $$")
    )
    net = f"{Path(__file__).parent}/Inputs/net.py:build"
    options = ("--filter=net.py", "--max-slowdown=inf", "--model", net, "2x16")
    done, cases = checkout.bump(candidate, *options)
    assert cases[f"{net} 2x16"]["status"] == "flaky"
    assert cases[f"{net} 2x16"]["run_time_ratio"]
    assert done.returncode == 0
