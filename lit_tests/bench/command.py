# `bench` with OneFlow's engines. peers.py has those of PyTorch.
# REQUIRES: oneflow, host-cpu
# RUN: %pytest %s

import json
from pathlib import Path

import pytest

from oneflow_iree.bench.measuring import inputs_at_sizes
from oneflow_iree.bench.results import read_results

NETS = Path(__file__).parent / "Inputs" / "nets.py"


def test_a_peer_that_crashes_is_a_row_and_the_others_are_timed(cli, tmp_path):
    options = f"--input 1x8 --batch 5 --peers eager,graph --rounds 3 --threads 1 -o {tmp_path}/out"
    ended = cli(f"bench {NETS}:crashes_nn_graph {options}")
    assert "OneFlow nn.Graph cannot run it: its process crashed (SIGABRT)" in ended.stdout
    assert (ended.status, ended.stdout.splitlines()[-1]) == (0, "PASS")
    (case,) = read_results(tmp_path / "out" / "results.json").cases
    assert (case.inputs, case.batch, case.checked_against) == ("5x8xf32", 5, "eager")
    rounds = {name: len(row.seconds) for name, row in case.engines.items()}
    assert rounds == {"oneflow-iree": 3, "eager": 3, "graph": 0}
    written = {path.name for path in (tmp_path / "out").iterdir()}
    assert written == {"results.json", "results.csv", "chart.svg", "comment.md"}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--sequence 8", "--sequence is for hf: models"),
        ("net.py:build --batch 2", "--batch needs the inputs of 'net.py:build'"),
        ("net.py:build --input x.npy --batch 2", "--batch cannot change the array in 'x.npy'"),
        ("--case net.py:build 2x8 --batch 2", "a --case names its own inputs"),
        ("--train --int8", "an int8 model cannot be trained"),
        ("--optimizer sgd", "--optimizer goes with --train"),
        ("--threads 65", "threads must be from 1 to 64"),
        ("--baseline nowhere.json", "cannot read nowhere.json"),
        (f"-o {NETS}/out", "is not a writable folder"),
    ],
)
def test_bad_usage_is_refused_before_anything_runs(cli, options, message):
    ended = cli(f"bench {options}")
    assert ended.status == 2
    assert message in ended.stderr


def test_a_baseline_from_another_machine_is_refused(cli, tmp_path):
    stored = json.loads(NETS.with_name("results_format_1.json").read_text())
    stored["environment"]["cpu"] = "Z80"
    (tmp_path / "old.json").write_text(json.dumps(stored))
    assert "the baseline has cpu 'Z80'" in cli(f"bench --baseline {tmp_path}/old.json").stderr


def test_sizes_become_inputs():
    assert inputs_at_sizes("flowvision:iresnet50", [], [1, 8], []) == [
        ("1x3x112x112",),
        ("8x3x112x112",),
    ]
    assert inputs_at_sizes("hf:a/b", [], [], [16, 32]) == [("1x16",), ("1x32",)]
    assert inputs_at_sizes("n.py:f", ["12,3:int32", "scalar"], [4], []) == [("4,3:int32", "scalar")]
