# `toolchain bump`, on a small suite and with real toolchains behind scripts that misbehave.
# REQUIRES: oneflow, host-cpu
# RUN: %pytest %s %if !slow %{ -k each_kind_of_change %}

import json
import re
from pathlib import Path
from xml.etree import ElementTree

import pytest

from oneflow_iree.toolchain import find_toolchain

NET = f"{Path(__file__).parent}/Inputs/net.py:build"
SAMPLES = sorted(Path(__file__).parent.glob("Inputs/report_format_*.json"))


def has_fields_of(sample, value):
    """So that a script which reads the sample reads today's report too."""
    if isinstance(sample, dict):
        return all(key in value and has_fields_of(x, value[key]) for key, x in sample.items())
    return type(value) is type(sample)


def test_each_kind_of_change_is_reported_in_each_form(checkout, faulty):
    candidate = faulty(
        "candidate",
        ("crash", "math.absf"),
        ("reject", "math.ceil"),
        ("miscompile", "math.floor", "math.roundeven"),
        ("miscompile", r"1\.250000e\+00", "1.250010e+00"),
    )
    before = checkout.pins()
    done, cases = checkout.bump(candidate, "--apply", "--reruns=0", r"--filter=^(ops|code)\.")
    assert done.returncode == 1
    assert checkout.pins() == before
    assert "UNSAFE: 4 cases newly fail" in done.stdout
    failing = {k: x["candidate"]["failure"] for k, x in cases.items() if "failing" in x["status"]}
    assert failing == {
        "ops.py::abs": "crash",
        "ops.py::<b>|ceil": "compile",
        "ops.py::floor": "wrong value",
        "code.mlir": "changed IR",
    }
    steady, drifted = cases["ops.py::sqrt"], cases["ops.py::scale"]
    assert (steady["drift"], steady["dispatches"], steady["ir_diff"]) == (0, [1, 1], None)
    assert drifted["status"] == "passing"
    assert 0.05 < drifted["drift"] < 0.1
    assert all(drifted["module_bytes"] + drifted["compile_seconds"])

    for name in ("ops.py::floor", "code.mlir"):
        diff = checkout.report(cases[name]["ir_diff"])
        assert re.search(r"\n-.*math\.floor.*\n\+.*math\.roundeven", diff)
    assert "+++ candidate: LLVM IR" in checkout.report(drifted["ir_diff"])
    reproducer = re.search("reproducer: (.*)", cases["ops.py::abs"]["candidate"]["detail"])[1]
    assert Path(reproducer).is_file()

    report = json.loads(checkout.report("report.json"))
    samples = [json.loads(path.read_text()) for path in SAMPLES]
    assert report["format_version"] == samples[-1]["format_version"]
    assert report.keys() == samples[-1].keys()
    for sample in samples:
        assert has_fields_of(sample, report)
        assert has_fields_of(sample["cases"][0], cases["ops.py::floor"])

    markdown = checkout.report("report.md")
    assert r"| ops.py::\<b>\|ceil | compile |" in markdown
    assert "<summary>ops.py::&lt;b&gt;|ceil</summary>" in markdown
    junit = ElementTree.fromstring(checkout.report("report.xml"))
    assert {case.get("name") for case in junit.findall("*/*[failure]")} == set(failing)


def test_a_sound_toolchain_is_safe_and_its_models_are_timed(checkout):
    options = ("--filter=net.py", "--max-slowdown=inf", "--model", NET, "2x16")
    done, cases = checkout.bump(find_toolchain().folder, *options)
    assert done.returncode == 0
    model = cases[f"{NET} 2x16"]
    assert (model["status"], model["drift"]) == ("passing", 0)
    assert model["dispatches"][0] == model["dispatches"][1] > 0
    ratio = model["run_time_ratio"]
    assert 0 < ratio["low"] <= ratio["median"] <= ratio["high"]
    if find_toolchain().runs_in_process:
        assert cases["Python bindings"]["status"] == "passing"


def test_a_failure_that_does_not_come_back_is_flaky(checkout, faulty, tmp_path):
    candidate = faulty("once", ("crash", "math.floor"))
    script, mark = candidate / "iree-compile", tmp_path / "crashed"
    script.write_text(
        script.read_text().replace("kill -SEGV $$", f"mkdir '{mark}' && kill -SEGV $$")
    )
    done, cases = checkout.bump(candidate, "--filter=code", "--json")
    assert cases["code.mlir"]["status"] == "flaky"
    assert json.loads(done.stdout)["reasons"] == []

    # The same folder, rebuilt.
    faulty("once", ("crash", "math.floor"))
    done, cases = checkout.bump(candidate, "--filter=code")
    assert (done.returncode, cases["code.mlir"]["status"]) == (1, "newly failing")
    assert cases["code.mlir"]["candidate"]["failure"] == "crash"


@pytest.mark.parametrize(
    ("candidate", "only", "reason"),
    [
        ("no/such/folder", "code", "the candidate cannot be used: .* is not a folder"),
        ("", "code", "the candidate cannot be used: the name of the toolchain is empty"),
        ("0.0.1", "code", "the candidate cannot be used: cannot install IREE 0.0.1"),
        (None, "nothing matches", "no test ran"),
        (None, "absent", "no test ran"),
    ],
)
def test_a_run_that_proves_nothing_is_unsafe(
    checkout, faulty, monkeypatch, candidate, only, reason
):
    monkeypatch.setenv("UV_OFFLINE", "1")
    before = checkout.pins()
    candidate = faulty("sound", ("none",)) if candidate is None else candidate
    done, _ = checkout.bump(candidate, "--apply", "--filter", only)
    assert done.returncode == 1
    assert re.search(f"UNSAFE: {reason}", done.stdout)
    assert ElementTree.fromstring(checkout.report("report.xml"))[0].get("failures") == "1"
    assert checkout.pins() == before


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--filter=("], "is not a regular expression"),
        (["--suite=nowhere"], "there is no lit suite at"),
        (["--suite=docs"], "the folder of a lit.cfg.py"),
        (["--base=nowhere"], "'nowhere' is not a folder"),
        (["--reruns=-1"], "not a whole number from 0 up"),
        (["--model=nothing"], "cannot use the model nothing"),
    ],
)
def test_bad_usage(checkout, options, message):
    folder = find_toolchain().folder
    done = checkout.run("bump", folder, "--base", folder, *options)
    assert done.returncode == 2
    assert message in done.stderr
