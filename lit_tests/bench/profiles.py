# `profile`: each dispatch's time, put down to the right layer, line and ops.
# REQUIRES: oneflow, iree-profile, host-cpu
# RUN: %pytest %s

import inspect
import json
from itertools import pairwise

import nets
import numpy as np
import oneflow as flow
import pytest

import oneflow_iree as ofi
from oneflow_iree.bench.dispatches import Event, self_seconds


@pytest.fixture(scope="module")
def report():
    x = np.ones((48, 16), np.float32)
    with ofi.profile(repeats=3) as report:
        model = ofi.compile(nets.Twins(), x)
        model(x)
        model(x)
    return report


def test_each_layer_has_its_own_row_ops_line_and_flops(report):
    (call,) = report.calls
    rows = {row.module_path: row for row in call.rows if row.flops}
    weights = {"first": 16 * 32, "second": 32 * 32, "third": 32 * 32, "last": 32 * 32}
    assert {name: row.flops for name, row in rows.items()} == {
        name: 2 * 48 * size for name, size in weights.items()
    }
    assert rows["second"].kernel == rows["third"].kernel
    assert {"packed_matmul", "tanh"} <= set(rows["first"].ops)
    assert "relu" in rows["third"].ops
    assert "relu" not in rows["last"].ops
    _, start = inspect.getsourcelines(nets.Twins.forward)
    assert [(rows[name].file, rows[name].line - start) for name in weights] == [
        (nets.__file__, line) for line in (1, 2, 3, 4)
    ]
    assert sum(row.calls for row in call.rows) == len(call.timeline)
    assert all(a.seconds >= b.seconds > 0 for a, b in pairwise(call.rows))


def test_the_phases_of_compilation_come_in_order(report):
    names = [phase.description for phase in report.phases]
    assert names.index("Tracing") < names.index("Optimizing") < names.index("Lowering to linalg")


def test_the_trace_has_a_slice_for_each_dispatch(report, tmp_path):
    report.save_trace(tmp_path / "trace.json")
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    slices = [event for event in events if event["ph"] == "X" and "args" in event]
    assert len(slices) == len(report.calls[0].timeline)
    products = [event["name"].split()[0] for event in slices if "matmul" in event["args"]["kernel"]]
    assert products == ["first", "second", "third", "last"]


def test_dispatches_that_overlap_share_their_time():
    events = [Event("a", 0, 4), Event("b", 2, 4), Event("instant", 3, 3), Event("c", 5, 6)]
    assert self_seconds(events) == [3, 1, 0, 1]


def test_the_command_counts_a_dynamic_models_flops_at_the_size_called(cli):
    model = f"{nets.__file__}:Twins"
    ended = cli(f"profile {model} --input 70x16 --dynamic --repeats 1 --threads 1 --json")
    (call,) = json.loads(ended.stdout)["calls"]
    assert sum(row["flops"] for row in call["rows"]) == 2 * 70 * (16 + 3 * 32) * 32


def test_a_convolutions_flops_go_to_its_products_and_not_to_its_padding():
    layers = (flow.nn.Conv2d(64, 64, size, padding=size // 2) for size in (1, 3, 5))
    x = np.ones((1, 64, 16, 16), np.float32)
    with ofi.profile(repeats=1) as report:
        ofi.compile(flow.nn.Sequential(*layers), x)(x)
    (call,) = report.calls
    assert any(row.kernel.startswith("pad_") for row in call.rows)
    assert sorted(row.flops for row in call.rows if row.flops) == [
        2 * 64 * x.size * size**2 for size in (1, 3, 5)
    ]


def test_an_empty_block_says_so():
    with ofi.profile() as report:
        pass
    assert str(report) == "No model was compiled or called."
