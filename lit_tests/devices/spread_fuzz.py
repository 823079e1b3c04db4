# REQUIRES: dask, oneflow, host-cpu, slow
# RUN: %pytest %s
"""The fuzzer gives one summary: in one process, in shards, and over a tracker's workers."""

import json
import sys
from pathlib import Path

from lab import eventually, is_at_work

sys.path.append(str(Path(__file__).parents[1] / "Inputs"))
from faulty_toolchain import faulty_toolchain


def summary(output):
    return json.JSONDecoder().raw_decode(output[output.index("{") :])[0]


def in_shards(lab, command, status):
    shards = [lab.folder / f"shard{number}" for number in (1, 2)]
    for number, shard in enumerate(shards, 1):
        lab.run(*command, f"--shard={number}/2", "-o", shard, status=status)
    return shards


def test_shards_and_a_trackers_workers(lab):
    faulty = faulty_toolchain(lab.folder / "bad", "miscompile", "arith.divf", "arith.mulf")
    command = [
        "oneflow-iree",
        "fuzz",
        "--only=1,2,39,41",
        "--no-gradients",
        f"--toolchain={faulty}",
        "--json",
    ]
    command += ["--no-reduce", "--jobs=1", "-o", lab.folder / "found"]
    alone = summary(lab.run(*command, status=1))
    assert {39, 41} <= {number for finding in alone["findings"] for number in finding["programs"]}

    shards = in_shards(lab, command, status=1)
    assert summary(lab.run(*command, "--merge", *shards, status=1)) == alone
    assert "1 to 2 once, and has 2" in lab.run(*command, "--merge", shards[1], status=2)
    assert "is of another run" in lab.run(*command, "--seed=1", "--merge", *shards, status=2)

    lab.tracker()
    workers = lab.workers(("k", "cpu"), ("k", "cpu"))
    client = lab.start(*command, "--workers=tracker:k")
    eventually(lambda: next(filter(is_at_work, workers), None)).kill()
    assert summary(lab.finish(client, status=1)) == alone


def test_shards_of_dynamic_programs(lab):
    command = ["oneflow-iree", "fuzz", "--dynamic", "--only=0,2", "--jobs=1", "--json"]
    alone = summary(lab.run(*command))
    assert alone["calls"]["matched"] > 0
    assert summary(lab.run(*command, "--merge", *in_shards(lab, command, status=0))) == alone
