# A benchmark's stored results, its verdict against a baseline, and its reports.
# RUN: %pytest %s

import copy
import csv
import io
import json
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest

from oneflow_iree.bench.engines import training
from oneflow_iree.bench.reports import Report, chart_svg
from oneflow_iree.bench.results import Case, Measurement, Results, changes_since, read_results
from oneflow_iree.support.errors import Error

FORMAT_1 = Path(__file__).parent / "Inputs" / "results_format_1.json"


def results(ours=(1.0, 1.1, 0.9), rate=100e9, model="net.py:f", problem="cannot run it: no"):
    engines = {
        "oneflow-iree": Measurement(seconds=list(ours)),
        "eager": Measurement(seconds=[4 * x for x in ours]),
        "pytorch": Measurement(problem=problem),
        "onnxruntime": Measurement(seconds=[x / 2 for x in ours]),
    }
    case = Case(model, "8x3xf32", 8, engines, 25 * 10**9, [rate] * len(ours), "eager")
    peaks = {"peak_flops": 100e9, "peak_bandwidth": 20e9}
    return Results({"cpu": "CPU", "threads": 2, "iree": "3.14.0", **peaks}, [case])


def test_format_1_opens_whole():
    opened, stored = read_results(FORMAT_1), json.loads(FORMAT_1.read_text())
    for case in stored["cases"]:
        case["optimizer"] = None
        for row in case["engines"].values():
            row["losses"] = []
    assert opened.to_json() == stored | {"format_version": 2}
    assert "ONNX Runtime" in Report(opened).terminal_text()


def test_format_2_opens_whole():
    opened = read_results(path := FORMAT_1.with_name("results_format_2.json"))
    assert opened.to_json() == json.loads(path.read_text())
    assert ", a training step with sgd" in Report(opened).markdown()


def test_losses_must_start_alike_and_fall_alike():
    truth = np.array([2.0, 1.9])
    assert training.mismatch(np.array([2.00001, 1.905]), truth) is None
    assert "has the losses 2, 2, and not 2, 1.9" in training.mismatch(np.array([2.0, 2.0]), truth)
    for wrong in ([2.001, 1.9], [2.0, np.nan]):
        assert training.mismatch(np.array(wrong), truth)


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda x: x.update(format_version=3), "has format version 3"),
        (lambda x: x.pop("cases"), "old.json is not .* missing required field `cases`"),
        (lambda x: x["cases"][0]["matmul_rates"].pop(), "lacks a positive time"),
        (lambda x: x["cases"][0].update(matmul_rates=[1, 0, 1]), "lacks a positive time"),
        (lambda x: x["cases"][0].update(engines=[]), "is not a results.json"),
    ],
)
def test_a_damaged_file_is_refused(tmp_path, edit, message):
    edit(stored := copy.deepcopy(results().to_json()))
    (tmp_path / "old.json").write_text(json.dumps(stored))
    with pytest.raises(Error, match=message):
        read_results(tmp_path / "old.json")


@pytest.mark.parametrize(
    ("now", "failures"),
    [
        (results(ours=(1.5, 1.6, 1.4)), ["net.py:f (8x3xf32) is slower"]),
        (results(ours=(1.1, 1.2, 1.0)), []),
        (results(ours=(2.0, 2.2, 1.8), rate=50e9), []),  # The machine is slower, and we are not.
        (results(rate=200e9), ["net.py:f (8x3xf32) is slower"]),
        (results(model="other.py:f"), ["no case has a time in both this run and the baseline"]),
    ],
)
def test_only_a_slowdown_beyond_the_noise_fails(now, failures):
    assert Report(now, changes_since(results(), now)).failures == failures


def test_the_comment_marks_each_peer():
    comment = Report(results()).markdown()
    assert "| oneflow-iree | 1,000 (950 to 1,050) | 8.0 | - | 25% | - | - |  |" in comment
    assert "- ✔️ 4.00 times as fast as OneFlow eager" in comment
    assert "- ❌ 0.50 times as fast as ONNX Runtime" in comment
    assert "PyTorch eager cannot run it: no" in comment


def test_a_users_text_stays_text():
    name = "=<b>|x&.py:f"
    report = Report(results(model=name, problem="@all \x1b<script>: *no*"))
    assert next(csv.DictReader(io.StringIO(report.csv())))["model"] == f"'{name}"
    assert r"### =\<b>\|x\&.py:f" in report.markdown()
    assert "@all" not in report.markdown()
    texts = [x.text for x in ElementTree.fromstring(chart_svg(report.results)).iter()]
    assert {f"{name} (8x3xf32)", "@all <script>"} <= set(texts)
