# REQUIRES: dask, oneflow, host-cpu, slow
# RUN: %pytest %s
"""A bump gives one report: in one process, in shards, over a tracker's workers, and if resumed."""

import hashlib
import json
import shutil
import sys
from pathlib import Path

import msgspec
import pytest
from lab import eventually, is_at_work

from oneflow_iree.toolchain import find_toolchain

TESTS = Path(__file__).parents[1]
sys.path.append(str(TESTS / "Inputs"))
from faulty_toolchain import faulty_toolchain  # noqa: E402


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    folder = tmp_path_factory.mktemp("project")
    suite = shutil.copytree(TESTS / "toolchain/Inputs/suite", folder / "lit_tests")
    shutil.copy(suite / "ops.py", suite / "ops_again.py")
    return folder


def bump(project, candidate, output, *options):
    return [
        *("oneflow-iree", "toolchain", "bump", candidate, "--base", find_toolchain().folder),
        *("--suite", project / "lit_tests", "--corpus", project / "corpus", "-o", output),
        *("--filter=^ops", "--paths=default", "--reruns=0", "--reduce=0", *options),
    ]


def findings(folder):
    """All but times and places."""
    report = json.loads((folder / "report.json").read_text().replace(str(folder), ""))
    cases = [(x["name"], x["status"], x["drift"], x["dispatches"]) for x in report["cases"]]
    return report["verdict"], report["reasons"], [x["cases"] for x in report["causes"]], cases


def test_shards_and_a_trackers_workers(lab, project):
    candidate = faulty_toolchain(lab.folder / "bad", "miscompile", "math.floor", "math.ceil")
    alone, merged, spread = (lab.folder / name for name in ("alone", "merged", "spread"))
    lab.run(*bump(project, candidate, alone, "--jobs=1"), status=1)
    assert findings(alone)[:2] == ("unsafe", ["2 cases newly fail"])

    shards = [lab.folder / f"shard{number}" for number in (1, 2)]
    for number, shard in enumerate(shards, 1):
        lab.run(*bump(project, candidate, shard, f"--shard={number}/2"), status=1)
    merge = ("oneflow-iree", "toolchain", "merge", "-o", merged)
    assert "each of the shards 1 to 2 once, and has 2" in lab.run(*merge, shards[1], status=2)
    lab.run(*merge, *shards, status=1)
    assert findings(merged) == findings(alone)
    assert list(merged.glob("reproducers/*/iree/reproduce.sh"))

    lab.tracker()
    workers = lab.workers(("k", "cpu"), ("k", "cpu"))
    client = lab.start(*bump(project, candidate, spread, "--workers=tracker:k"))
    eventually(lambda: next(filter(is_at_work, workers), None)).kill()
    lab.finish(client, status=1)
    assert findings(spread) == findings(alone)


def test_a_killed_bump_resumes(lab, project):
    output = lab.folder / "out"
    command = bump(project, find_toolchain().folder, output, "--jobs=1")
    first = lab.start(*command)
    lab.announced(first, r"Replaying ops\.py")
    first.terminate()
    first.wait()
    kept = [path for path in output.glob("unfinished/results/*") if not path.suffix]
    assert kept
    assert not (output / "report.json").exists()

    # Spoil what it kept, to see that it is used.
    for path in kept:
        results = msgspec.msgpack.decode(path.read_bytes()[32:])
        content = msgspec.msgpack.encode({k: x | {"dispatches": 77} for k, x in results.items()})
        path.write_bytes(hashlib.sha256(content).digest() + content)
    lab.run(*command)
    counts = {name: dispatches for name, _, _, dispatches in findings(output)[3]}
    assert counts["ops.py::abs"] == [1, 77]
    assert len([name for name in counts if "::" in name]) == 10
    assert not (output / "unfinished").exists()
