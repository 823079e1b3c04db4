# The commands on .mlir files and bundles, which need no OneFlow.
# RUN: %pytest %s

import shutil
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import save_file

from oneflow_iree.cli import translate
from oneflow_iree.cli.main import main


def save(name, *values):
    np.save(name, np.array(values, np.float32))


def test_compile_then_run_then_verify(cli):
    save("x.npy", 10, 20, 30)
    assert cli("compile @add_weight.mlir -o m.ofi").stdout.endswith("for (3xf32) into m.ofi\n")
    assert cli("run m.ofi --input x.npy --save-outputs new/folder").stdout == (
        "output 0: 3xf32, min 11, mean 22, max 33, saved as new/folder/output0.npy\n"
        "  [11, 22, 33]\n"
    )
    assert np.load("new/folder/output0.npy").tolist() == [11, 22, 33]
    assert cli("verify m.ofi --input x.npy --expect new/folder/output0.npy").status == 0


def test_a_mismatch_is_status_1(cli):
    save("x.npy", 10, 20, 30)
    save("y.npy", 11, 22, 33.1)
    ended = cli("verify @add_weight.mlir --input x.npy --expect y.npy --json")
    assert (ended.status, ended.json["ok"]) == (1, False)
    assert ended.json["compared_with"] == "the arrays in y.npy"


def test_json_has_no_nan(cli):
    save("x.npy", np.nan, np.inf, 1)
    (output,) = cli("run @add_weight.mlir --input x.npy --json").json["outputs"]
    assert (output["first_values"], output["not_finite"], output["max"]) == ([None, None, 4], 2, 4)


def test_inputs_default_to_seeded_random_ones(cli):
    first, again, other = (cli(f"run @add_weight.mlir --seed {seed}").stdout for seed in (1, 1, 2))
    assert first == again != other


def test_weights_replace_those_in_the_file(cli):
    save("x.npy", 10, 20, 30)
    save_file({"w": np.array([5, 6, 7], np.float32)}, "w.safetensors")
    assert (
        "[15, 26, 37]" in cli("run @add_weight.mlir --input x.npy --weights w.safetensors").stdout
    )


@pytest.mark.parametrize(
    ("stage", "op"),
    [("oneflow", "oneflow.broadcast_add"), ("optimized", '"oneflow.'), ("linalg", "linalg.")],
)
def test_emit(cli, stage, op):
    command = f"compile @add_weight.mlir --emit {stage}"
    text = cli(command).stdout
    assert op in text
    assert cli(f"{command} -o out.mlir").status == 0
    assert Path("out.mlir").read_text().strip() == text.strip()
    assert cli(f"{command} --json").json["mlir"].strip() == text.strip()


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("", "error: the following arguments are required: COMMAND"),
        ("run m.ofi --seed -1", "'-1' is not a whole number"),
        ("compile m.ofi -o absent/m.ofi", "there is no folder 'absent'"),
        ("compile m.ofi -o .", "'.' is a folder"),
        (f"compile m.ofi -o {'x' * 300}.ofi", "File name too long"),
        ("compile m.ofi -o m.mlir", "error: cannot write 'm.mlir': a name that ends in .ofi"),
        ("compile m.ofi -o n.ofi --emit linalg", "error: cannot write 'n.ofi'"),
        ("run resnet50", "error: 'resnet50' is not a model: give flowvision:NAME"),
        ("run net.py", "error: name what to use from 'net.py', as in net.py:NAME"),
        ("run absent.py:Net", "error: cannot read absent.py: No such file"),
        ("run absent.mlir", "error: 'absent.mlir' does not exist"),
        ("run absent.ofi", "error: 'absent.ofi' does not exist"),
        ("run .", "error: . has no model.mlir"),
        ("run @malformed.mlir", "malformed.mlir:2: error: use of undeclared SSA value"),
        ("run m.ofi --input 3 --input 3", "takes (3xf32), but --input gives (3xf32, 3xf32)"),
        ("run m.ofi --input 3xi64", "takes (3xf32), but --input gives (3xi64)"),
        ("compile @add_weight.mlir --input 4", "takes (3xf32), but --input gives (4xf32)"),
        ("run m.ofi --weights w.safetensors", "error: a bundle's weights are fixed"),
        ("run @add_weight.mlir --weights w.safetensors", "error: missing weights: w\n"),
        ("run m.ofi --no-optimize", "error: a bundle is already compiled"),
        ("run m.ofi --toolchain absent", "error: the toolchain 'absent' is not a folder"),
        ("run m.ofi --save-outputs m.ofi", "error: cannot make the folder 'm.ofi'"),
        ("verify m.ofi", "nothing to compare with: give --expect FILE.npy"),
        ("verify m.ofi --expect absent.npy --json", "error: cannot read absent.npy"),
    ],
)
def test_bad_input(cli, line, message):
    assert cli("compile @add_weight.mlir -o m.ofi").status == 0
    save_file({"v": np.ones(3, np.float32)}, "w.safetensors")
    ended = cli(line)
    assert (ended.status, ended.stdout) == (2, "")
    assert message in ended.stderr


def test_a_bundle_is_not_translated(cli):
    ended = cli("m.ofi", translate.main)
    assert ended.status == 2
    assert "error: a bundle is already translated" in ended.stderr


def test_names_as_people_type_them(cli):
    shutil.copy(Path(__file__).parent / "Inputs/add_weight.mlir", "m.MLIR")
    np.savez("x.npz", np.float32([10, 20, 30]))
    np.savez("y.npz", y=np.float32([11, 22, 33]))
    assert cli("compile m.MLIR -o M.OFI").status == 0
    assert cli("verify M.OFI --input x.npz --expect y.npz").status == 0
    assert main(["run", " M.OFI\r", "--input", "(3,)\r"]) == 0
    replacing = cli("compile m.MLIR --input y.npz:y --emit linalg -o y.npz")
    assert "would replace the input 'y.npz'" in replacing.stderr
