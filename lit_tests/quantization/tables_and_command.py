# Calibration tables and `compile --int8`, on a .mlir file, which needs no OneFlow.
# RUN: %pytest %s
import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import oneflow_iree as ofi
from oneflow_iree.cli.main import main
from oneflow_iree.compiler import to_program

INPUTS = Path(__file__).parent / "Inputs"
SAMPLE = (INPUTS / "table_format_1.json").read_text()
ROWS = np.float32(np.sin(np.arange(120).reshape(40, 3) ** 2))
BATCHES = [(x,) for x in ROWS.reshape(-1, 2, 3)]
FIRST = np.float32([[0.5, -1, 0.25], [1.5, 0.75, -0.5], [-0.3, 0.2, 0.9]])
SECOND = np.float32([[1, -0.5, 0.3], [0.4, 0.8, -1.2]])


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(INPUTS / "two_layers.mlir", "m.mlir")
    Path("sample.json").write_text(SAMPLE)
    np.save("rows.npy", ROWS)


@pytest.fixture
def command(capfd):
    return lambda line: (main(f"compile m.mlir {line}".split()), *capfd.readouterr())


def outputs(model):
    return np.concatenate([model(*batch) for batch in BATCHES])


def assert_near_float(model):
    assert 0 < np.abs(outputs(model) - np.maximum(ROWS @ FIRST.T, 0) @ SECOND.T).max() < 0.03


def test_a_saved_table_gives_the_same_model():
    model = ofi.quantize("m.mlir", BATCHES)
    model.table.save("t.json")
    for table in ("t.json", ofi.CalibrationTable.load("t.json")):
        again = ofi.quantize("m.mlir", [(ROWS[:2] * 0,)], table=table)
        np.testing.assert_equal(outputs(again), outputs(model))


def test_a_layer_without_a_weight_is_saved_as_it_was_read():
    stored = json.loads(SAMPLE) | {"layers": {"matmul": {"ranges": [[0, 1], [-1, 1]]}}}
    Path("t.json").write_text(json.dumps(stored))
    ofi.CalibrationTable.load("t.json").save("t.json")
    assert json.loads(Path("t.json").read_text()) == stored


def test_the_sample_as_an_editor_on_windows_saves_it():
    Path("t.json").write_bytes(SAMPLE.replace("\n", "\r\n").encode("utf-8-sig"))
    model = ofi.quantize("m.mlir", BATCHES[:1], table="t.json")
    assert_near_float(model)
    model.table.save("t.json")
    assert Path("t.json").read_text() == SAMPLE


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"version": 1', '"version": 9', "format version 9, and this release reads up to"),
        ("calibration table", "bundle", "not a calibration table"),
        (SAMPLE[200:], "", "not a calibration table, or is damaged"),
        (SAMPLE, "[]", "not a calibration table"),
        ('"second"', '"first"', "has 'first' twice"),
        (
            '"second"',
            '"third"',
            r"does not fit the model: it lacks the layer 'second' \(and 1 more",
        ),
        ('"mean": "', '"mean": "AAAAAAAAAAAAAAAA', "statistics of a layer's channels"),
        ('"ranges": [', '"ranges": [[0, NaN], ', "a range is two finite numbers"),
        ('"ranges": [', '"ranges": [[0, 1], ', "'first' has other weights or inputs"),
    ],
    ids=range(9),
)
def test_a_table_that_is_damaged_or_does_not_fit(old, new, message):
    Path("t.json").write_text(SAMPLE.replace(old, new))
    with pytest.raises(ofi.Error, match=message):
        ofi.quantize("m.mlir", BATCHES, table="t.json")


def test_a_table_of_other_weights():
    Path("m.mlir").write_text(Path("m.mlir").read_text().replace("-1.2", "-1.3"))
    with pytest.raises(ofi.Error, match="the layer 'second' has other weights"):
        ofi.quantize("m.mlir", BATCHES, table="sample.json")


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("conditional", "quantize does not take a program with 'oneflow.cond'"),
        ("loop", "quantize does not take a program with 'oneflow.while'"),
        ("entry_points", "quantize takes a program with one function"),
    ],
)
def test_control_flow_and_state_are_refused(name, message):
    graph = to_program(INPUTS.parents[1] / "compiler" / "Inputs" / f"{name}.mlir")
    batch = tuple(np.ones(x.at({"n": 2}).shape, x.dtype) for x in graph.input_types)
    with pytest.raises(ofi.Error, match=message):
        ofi.quantize(graph, [batch])


def test_the_command_reports_and_saves(command):
    status, stdout, _ = command("--int8 --calibration rows.npy --save-table t.json -o a.ofi")
    assert status == 0
    assert "2 of 2 layers are in int8" in stdout
    assert "on 20 calibration batches" in stdout
    assert_near_float(ofi.load("a.ofi"))
    assert command("--int8 --table t.json -o b.ofi")[0] == 0
    assert Path("a.ofi").read_bytes() == Path("b.ofi").read_bytes()


def test_stacked_batches_and_json(command):
    np.save("stack.npy", ROWS.reshape(-1, 2, 3))
    report = json.loads(command("--int8 --calibration stack.npy --error-budget 0.1 --json")[1])[
        "int8"
    ]
    assert [(x["name"], x["is_int8"]) for x in report["layers"]] == [
        ("first", True),
        ("second", True),
    ]
    assert 0 < report["error"] < 0.02


def test_rows_that_fill_no_batch_are_noted(command):
    np.save("odd.npy", np.concatenate([ROWS, ROWS[:1]]))
    assert "the last 1 rows of 'odd.npy'" in command("--int8 --calibration odd.npy")[2]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("--int8", "needs real inputs"),
        ("--calibration rows.npy", "--calibration needs --int8"),
        ("--int8 --calibration rows.npy --no-optimize", "leave --no-optimize out"),
        ("--int8 --calibration rows.npy --calibration rows.npy", "one --calibration for each"),
        ("--int8 --calibration rows.npy --exclude third", "matches none of the layers"),
        ("--int8 --calibration rows.npy --save-table m.ofi", "name the same file"),
        ("--int8 --calibration empty.npy", "'empty.npy' is empty"),
        ("--int8 --calibration nan.npy", "has a NaN or an infinity"),
        ("--int8 --calibration wide.npy", "does not make batches of 2x3xf32"),
        ("--int8 --table sample.json --error-budget 0.1", "needs --calibration"),
        ("--int8 --table sample.json --method entropy", "give --table or --method"),
        ("--int8 --table absent.json", "cannot read absent.json"),
    ],
)
def test_bad_usage(command, line, message):
    for name, array in {"empty": ROWS[:0], "nan": ROWS * np.nan, "wide": ROWS.T}.items():
        np.save(name, array)
    status, _, stderr = command(f"{line} -o m.ofi")
    assert (status, Path("m.ofi").exists()) == (2, False)
    assert message in stderr
