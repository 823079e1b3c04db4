# `oneflow-iree fuzz` on toolchains with a known fault, and on bad input.
# REQUIRES: oneflow, slow
# RUN: %pytest -o pythonpath=%S/../Inputs %s

import json
import subprocess
import sys

import pytest
from faulty_toolchain import faulty_toolchain

from oneflow_iree.cli.main import main

# Of these programs of seed 0, 39 and 41 divide by a number, and 1 does not divide.
PROGRAMS = "--only 1,39,41 --jobs 1 --no-gradients"


@pytest.fixture
def fuzz(capfd, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(line):
        try:
            status = main(["fuzz", *line.split()])
        except SystemExit as ending:
            status = ending.code
        return status, *capfd.readouterr()

    return run


def test_wrong_values_are_found_merged_and_reduced(fuzz, tmp_path):
    folder = faulty_toolchain(tmp_path / "iree", "miscompile", "arith.divf", "arith.mulf")
    status, stdout, _ = fuzz(f"{PROGRAMS} --toolchain ./iree --json")
    result = json.loads(stdout)
    assert (status, result["matched"], result["failed"]) == (1, 1, 2)
    (finding,) = result["findings"]
    assert (finding["kind"], finding["programs"]) == ("wrong value", [41, 39])
    assert finding["reduced_ops"] == ["scalar_div"]
    written = sorted(path.name for path in (tmp_path / "fuzz-findings").iterdir())
    assert written == ["fuzz_0_39.py", "fuzz_0_41", "fuzz_0_41.py"]

    test = tmp_path / finding["reproducers"] / "test.mlir"
    replay = [sys.executable, "-m", "oneflow_iree.testing.replay", test]
    assert subprocess.run(replay, check=False).returncode == 0
    assert subprocess.run([*replay, f"--toolchain={folder}"], check=False).returncode == 1


def test_a_crash_costs_only_the_programs_that_cause_it(fuzz, tmp_path):
    faulty_toolchain(tmp_path / "iree", "crash", "arith.divf")
    status, stdout, _ = fuzz(f"{PROGRAMS} --toolchain ./iree -o found/new")
    assert status == 1
    assert "outcomes: 1 matched, 2 failed, 0 refused, 0 discarded" in stdout
    assert stdout.endswith(
        "finding 1: crash: iree-compile crashed (SIGSEGV)\n"
        "    programs 41, 39\n"
        "    reduced to: scalar_div\n"
        "    reproducers: found/new/fuzz_0_41\n"
        "\nFAIL: 1 finding\n"
    )
    _, printed, _ = fuzz("--print 41")
    saved = (tmp_path / "found/new/fuzz_0_41.py").read_text()
    assert saved == f"# crash: iree-compile crashed (SIGSEGV)\n{printed}"


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("--count 0", "'0' is not a whole number from 1 up"),
        ("--seed -1", "'-1' is not a whole number from 0 up"),
        ("--only 1,,2", "'' is not a whole number"),
        ("--time-limit nan", "not a positive number of seconds"),
        ("--only 1 --count 2", "not allowed with"),
        ("--only 1 --first 2", "--first goes with --count"),
        ("--only 1 --shard 1/2", "more shards than the 1 programs"),
        ("--merge . --shard 1/2", "--merge checks no program"),
        ("--merge .", "holds no finished shard"),
        ("--toolchain nowhere", "the toolchain 'nowhere' is not a folder"),
        ("-o file/findings", "cannot write findings to file/findings"),
    ],
)
def test_bad_input(fuzz, tmp_path, line, message):
    (tmp_path / "file").touch()
    status, stdout, stderr = fuzz(line)
    assert (status, stdout) == (2, "")
    assert message in stderr
