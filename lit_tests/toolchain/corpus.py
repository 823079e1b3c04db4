# What a recording depends on, that it is replayed without OneFlow, and its export.
# REQUIRES: oneflow, host-cpu
# RUN: %pytest %s %if !slow %{ -k "format or damaged or under_lit" %}
# END.

import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest

from oneflow_iree.checks.bump.selection import is_replayed
from oneflow_iree.checks.corpus.replay import replay
from oneflow_iree.checks.corpus.store import Corpus
from oneflow_iree.compiler.config import Config
from oneflow_iree.support.errors import Error
from oneflow_iree.toolchain import find_toolchain

SAMPLES = sorted(Path(__file__).parent.glob("Inputs/corpus_format_*"))
CASES = """# RUN: %differential %s
import oneflow as flow
from factors import FACTOR
from oneflow_iree.testing import ExpectedFailure, case, f32, i64, seeded

case("scale", lambda x: x * FACTOR, f32("n"), sizes=[{"n": 2}, {"n": 5}])
case("layer", seeded(flow.nn.Linear(3, 2)), f32(4, 3), slow=True)
case("index", lambda x, i: x[i], f32(3), i64(2, low=7, high=9), raises="out of range")
case("refused", lambda x: x.numpy(), f32(3), raises=".")
case("marked", flow.abs, f32(3), expected=lambda x: x + 9, xfail=ExpectedFailure("compare", "a bug"))
"""


@pytest.fixture
def suite(checkout):
    folder = checkout.folder / "lit_tests"
    (folder / "Inputs").mkdir()
    (folder / "Inputs/factors.py").write_text("FACTOR = 3\n")
    (folder / "mixed.py").write_text(CASES)
    return folder


@pytest.mark.parametrize("sample", SAMPLES, ids=lambda path: path.name)
def test_each_format_is_replayed(sample):
    corpus = Corpus(sample)
    entries = {x.name: x for x in corpus.listing("mixed.py").entries if x.file}
    results = replay(corpus.recordings(entries), Config(find_toolchain()))
    assert {name.partition("::")[2]: x.kind for name, x in results.items()} == {
        "scale": None,
        "layer": None,
        "index": None,
        "marked": "wrong value",
    }


def test_a_damaged_or_newer_corpus_is_refused(tmp_path):
    corpus = Corpus(shutil.copytree(SAMPLES[-1], tmp_path / "corpus"))
    entry = corpus.listing("mixed.py").entries[0]
    with (corpus.folder / f"cases/{entry.file}.msgpack").open("ab") as file:
        file.write(b"0")
    with pytest.raises(Error, match=r"is damaged; delete it to record mixed\.py::scale again"):
        corpus.recording(entry)
    (listing,) = (x for x in corpus.folder.glob("tests/*") if "mixed.py" in x.read_text())
    for text, message in (('{"format_version": 99}', "upgrade oneflow-iree"), ("{", "is damaged")):
        listing.write_text(text)
        with pytest.raises(Error, match=message):
            corpus.listing("mixed.py")


@pytest.mark.parametrize(
    ("lines", "replayed"),
    [
        ("REQUIRES: oneflow, slow\r\nUNSUPPORTED: target-vmvx", True),
        ("UNSUPPORTED: iree-3.8", False),
        ("REQUIRES: a-feature-of-the-suite", False),
        ("XFAIL: iree-3.8", False),
        ("RUN: true", False),
    ],
)
def test_a_file_that_does_more_than_run_its_cases_stays_under_lit(tmp_path, lines, replayed):
    (tmp_path / "test.py").write_text(f"# RUN: %differential %s\n# {lines}\n")
    assert is_replayed(tmp_path / "test.py", [{"iree-3.14"}, {"iree-3.8"}]) == replayed


def test_a_case_is_keyed_by_what_it_computes(checkout, suite):
    def record():
        done = checkout.run("corpus", "--filter=mixed")
        listing = Corpus(checkout.folder / "build/corpus").listing("mixed.py")
        return "Recording" in done.stderr, [entry.key for entry in listing.entries]

    _, keys = record()
    assert record() == (False, keys)
    (suite / "mixed.py").write_text(f"# Each line moves down.\n{CASES}")
    assert record() == (True, keys)
    (suite / "Inputs/factors.py").write_text("FACTOR = 40\n")
    was_recorded, (scale, *others) = record()
    assert (was_recorded, scale == keys[0], others) == (True, False, keys[1:])
    assert len(list(checkout.folder.glob("build/corpus/cases/*"))) == 4


def test_only_other_linalg_than_a_clean_up_gives_is_worth_a_plain_path(checkout, suite):
    (suite / "mixed.py").write_text(
        f"{CASES}import numpy\n"
        'case("cleaned", lambda x: x.t().t().exp(), f32("n", 3), sizes=[{"n": numpy.int64(2)}])\n'
        'case("named", lambda x: x.softmax(1), f32(2, 3))\n'
    )
    checkout.run("corpus", "--filter=mixed")
    entries = Corpus(checkout.folder / "build/corpus").listing("mixed.py").entries
    paths = {x.name.partition("::")[2]: x.paths for x in entries if x.file}
    assert (paths["cleaned"], paths["named"]) == (("",), ("", "plain"))


def test_a_bump_needs_no_oneflow_once_it_is_recorded(checkout, suite, tmp_path, monkeypatch):
    checkout.run("corpus", "--filter=mixed")
    (tmp_path / "hidden").mkdir()
    (tmp_path / "hidden/sitecustomize.py").write_text("import sys\nsys.modules['oneflow'] = None\n")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "hidden"))
    done, cases = checkout.bump(find_toolchain().folder, "--filter=mixed")
    statuses = {k.partition("::")[2]: x["status"] for k, x in cases.items() if "::" in k}
    assert statuses == dict.fromkeys(["scale", "layer", "index", "refused"], "passing") | {
        "marked": "failing as marked"
    }
    assert done.returncode == 0

    done = checkout.run("bump", find_toolchain().folder, "--filter=ops")
    assert done.returncode == 2
    assert "no current recording of ops.py, and making one needs OneFlow" in done.stderr


def test_an_export_runs_with_irees_programs_alone(checkout, suite, faulty, tmp_path):
    done = checkout.run("corpus", "--filter=mixed", "--export", tmp_path / "out", "--json")
    assert json.loads(done.stdout)["exported"] == 4  # The layer has three paths.
    moved = (tmp_path / "out").rename(tmp_path / "moved here")
    for fault, ending in (
        (("none",), "4 passed, 0 failed\n"),
        (("miscompile", r"3\.000000e\+00", "4.0"), "3 passed, 1 failed\n"),
    ):
        variables = {"PATH": f"{faulty(fault[0], fault)}:{os.defpath}"}
        run = subprocess.run(
            [moved / "run-all.sh"], env=variables, capture_output=True, text=True, check=False
        )
        assert run.stdout.endswith(ending)

    done = checkout.run("corpus", "--filter=mixed", "--export", suite)
    assert (done.returncode, "is not an earlier export" in done.stderr) == (2, True)
