# The commands on programs that OneFlow captures. One process runs every case, so each also shows
# that the refusals before it left the process usable.
# REQUIRES: oneflow
# RUN: %pytest %s

import re
from pathlib import Path

import numpy as np
import oneflow as flow
import pytest

from oneflow_iree.models.python_files import program_in_file

PROGRAMS = Path(__file__).parent / "Inputs" / "programs.py"


@pytest.mark.parametrize(
    ("name", "code", "cause"),
    [
        ("random_op", "flow.bernoulli(x", "generator= cannot be followed"),
        ("loops_on_data", ".item()", "value"),
    ],
)
def test_a_refusal_names_the_cause_and_the_users_line(cli, name, code, cause):
    line = PROGRAMS.read_text().partition(code)[0].count("\n") + 1
    ended = cli(f"verify @programs.py:{name} --input 2x4")
    assert (ended.status, ended.stdout) == (2, "")
    assert re.search(rf"programs\.py:{line}: error: .*{cause}", ended.stderr)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("run @programs.py:mlp", "error: 'mlp' needs one --input for each argument"),
        ("run @programs.py:two_outputs --input 2", "error: .*argument"),
        ("run @programs.py:mlp --input 2x4 --input 2x4", "error: .*argument"),
        ("run @programs.py:mlp --input 2x4xf64", "error: .*Double.*Float"),
        ("run @programs.py:mlp --input 2x5", "error: .*5 vs 4"),
    ],
)
def test_wrong_inputs(cli, line, message):
    ended = cli(line)
    assert (ended.status, ended.stdout) == (2, "")
    assert re.search(message, ended.stderr)


@pytest.mark.parametrize("model", ["mlp", "mlp --no-optimize", "Graph", "Training"])
def test_verify_passes(cli, model):
    ended = cli(f"verify @programs.py:{model} --input 2x4 --json")
    assert (ended.status, ended.json["ok"]) == (0, True)


def test_a_vacuous_check_fails(cli):
    ended = cli("verify @programs.py:ignores_its_input --input 4")
    assert ended.status == 1
    assert "vacuous" in ended.stdout


def test_several_inputs_and_outputs(cli):
    np.save("x.npy", np.array([-1, 2], np.float32))
    np.save("y.npy", np.array(10, np.float32))
    outputs = cli("run @programs.py:two_outputs --input x.npy --input y.npy --json").json["outputs"]
    assert [output["first_values"] for output in outputs] == [[9, 12], [0, 2]]


def test_weights_reach_the_bundle(cli):
    trained = program_in_file(PROGRAMS, "mlp")
    flow.nn.init.constant_(trained[2].bias, 5)
    flow.save(trained.state_dict(), "checkpoint")
    np.save("x.npy", np.ones((2, 4), np.float32))
    np.save("y.npy", trained(flow.ones(2, 4)).numpy())
    assert cli("compile @programs.py:mlp --input 2x4 --weights checkpoint -o m.ofi").status == 0
    assert cli("verify m.ofi --input x.npy --expect y.npy").status == 0
    assert cli("verify @programs.py:mlp --input x.npy --expect y.npy").status == 1


def test_random_weights_give_a_check_that_can_fail(cli):
    Path("dead.py").write_text(
        "from oneflow import nn\n"
        "net = nn.Linear(3, 2)\n"
        "nn.init.zeros_(net.weight)\n"
        "def double(x): return x * 2\n"
    )
    ended = cli("verify dead.py:net --input 4x3")
    assert (ended.status, "--weights random" in ended.stdout) == (1, True)
    assert cli("verify dead.py:net --input 4x3 --weights random").status == 0
    assert "for an nn.Module" in cli("run dead.py:double --input 3 --weights random").stderr
    assert "is for FILE.py:NAME" in cli("run @add_weight.mlir --weights random").stderr


def test_a_npz_file_gives_its_arrays_by_the_names_of_the_parameters(cli):
    Path("less.PY").write_text("def less(a, b): return a - b")
    np.savez("x.npz", b=np.float32([1]), a=np.float32([5]))
    assert "[4]" in cli("run less.PY:less --input x.npz").stdout


def test_the_seed_decides_a_files_new_layers_and_random_ops(cli, tmp_path):
    (tmp_path / "noisy.py").write_text(
        "import oneflow as flow\nlayer = flow.nn.Linear(4, 4)\n"
        "def noisy(x):\n    return layer.bias * 1, flow.rand(4)\n"
    )
    runs = [cli(f"run noisy.py:noisy --input 4 --seed {seed} --json") for seed in (1, 1, 2)]
    first, again, other = (x.json["outputs"] for x in runs)
    assert first == again
    assert all(x != y for x, y in zip(first, other, strict=True))
