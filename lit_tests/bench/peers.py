# `bench` on every engine, with each kind of model, and with programs that misbehave.
# REQUIRES: slow, oneflow, flowvision, host-cpu
# RUN: %pytest %s

import json
from pathlib import Path

import pytest
import saved

NETS = Path(__file__).parent / "Inputs" / "nets.py"


@pytest.fixture
def bench(cli):
    def run(options):
        result = json.loads(cli(f"bench {options} --rounds 3 --json").stdout)
        (case,) = result["cases"]
        problems = {name: row["problem"] for name, row in case["engines"].items()}
        assert all(bool(row["seconds"]) != bool(row["problem"]) for row in case["engines"].values())
        return result, case, {name: problem for name, problem in problems.items() if problem}

    return run


def test_a_users_model_runs_on_all_seven_with_its_random_weights(bench):
    # A large batch, because short calls crash nn.Graph on a busy machine: see docs/benchmarking.md.
    _, case, problems = bench(f"{NETS}:small_cnn --input 16384x3x8x8")
    assert (len(case["engines"]), problems) == (7, {})
    assert case["flops"] == 16384 * 2 * (6 * 6 * 8 * 27 + 288 * 4)


@pytest.mark.parametrize("optimizer", ["sgd", "adamw"])
def test_a_training_step_runs_on_all_five_with_the_same_losses(bench, optimizer):
    options = f"--input 512x3x8x8 --train --optimizer {optimizer}"
    _, case, problems = bench(f"{NETS}:with_batch_norm {options}")
    assert (len(case["engines"]), problems) == (5, {})
    for row in case["engines"].values():
        assert row["losses"][1] < row["losses"][0]
        assert row["peak_bytes"]


def test_only_a_module_can_be_trained(cli):
    assert "needs an nn.Module" in cli(f"bench {NETS}:crashes_nn_graph --input 8 --train").stderr
    assert "and not openvino" in cli("bench --train --peers openvino").stderr


def test_int8_is_timed_against_the_peers_int8_and_our_float(bench, cli):
    result, case, problems = bench(f"{NETS}:small_cnn --input 64x3x8x8 --int8")
    assert list(case["engines"]) == ["oneflow-iree", "float32", "onnxruntime", "openvino"]
    assert (problems, result["environment"]["options"]["int8"]) == ({}, True)
    assert result["environment"]["peak_flops"] > result["environment"]["peak_bandwidth"] > 0
    assert "and not eager" in cli(f"bench {NETS}:small_cnn --input 8 --int8 --peers eager").stderr


def test_a_flowvision_model_runs_in_pytorch(bench):
    options = "flowvision:squeezenet1_1 --input 1x3x64x64 --peers pytorch --no-optimize"
    assert bench(options)[2] == {}


def test_a_transformer_runs_in_transformers(bench, tmp_path):
    saved.save(tmp_path / "bert", "BertForQuestionAnswering")
    _, case, problems = bench(f"{tmp_path}/bert --batch 2 --sequence 9 --peers pytorch,onnxruntime")
    assert (case["inputs"], problems) == ("2x9xi64, 2x9xi64, 2x9xi64", {})


def test_a_transformer_trains_in_transformers(bench, tmp_path):
    saved.save(tmp_path / "bert", "BertModel")
    options = "--train --batch 2 --sequence 9 --peers pytorch,torch.compile"
    _, case, problems = bench(f"{tmp_path}/bert {options}")
    assert (case["optimizer"], problems) == ("adamw", {})


def test_wrong_outputs_are_not_timed(bench):
    result, _, problems = bench(f"{NETS}:differs_when_traced --input 8 --peers none")
    assert problems["oneflow-iree"].startswith("differs from OneFlow eager: output 0 has 8 of 8")
    assert not result["ok"]


def test_a_peer_that_hangs_is_a_row(bench):
    _, _, problems = bench(f"{NETS}:hangs_nn_graph --input 8 --peers graph --time-limit 40")
    assert problems == {"graph": "cannot run it: timed out after 40 s"}


def test_a_bundle_runs_alone_and_unchecked(cli, bench, tmp_path):
    cli(f"compile {NETS}:Twins --input 2x16 -o {tmp_path}/twins.ofi")
    result, case, problems = bench(f"{tmp_path}/twins.ofi --peers pytorch")
    assert problems == {"pytorch": "cannot run it: it has no Python source"}
    assert (result["ok"], case["checked_against"]) == (True, None)


def test_a_program_that_changes_its_inputs_is_refused(cli):
    ended = cli(f"bench {NETS}:changes_its_input --input 8 --peers none")
    assert ended.status == 2
    assert "the program changes its inputs" in ended.stderr


def test_a_slowdown_fails_and_a_slip_in_a_later_model_loses_nothing(cli, tmp_path):
    command = f"bench --case {NETS}:normalized 2x16 --peers none --rounds 3 --toolchain 3.13.0"
    assert cli(f"{command} -o old").status == 0
    stored = json.loads((path := tmp_path / "old" / "results.json").read_text())
    assert stored["cases"][0]["flops"] == 2 * 2 * 16 * 4
    ours = stored["cases"][0]["engines"]["oneflow-iree"]
    ours["seconds"] = [seconds / 1000 for seconds in ours["seconds"]]
    path.write_text(json.dumps(stored))
    assert "would replace the baseline" in cli(f"{command} --baseline {path} -o old").stderr
    ended = cli(f"{command} --case {NETS}:absent 2x16 --baseline {path}")
    assert ended.status == 1
    assert "does not define 'absent'" in ended.stdout
    assert "normalized (2x16xf32) is slower" in ended.stdout
