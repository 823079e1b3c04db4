# profile, bench, run, export and quantize on branches, loops, sizes from data and state.
# REQUIRES: oneflow, iree-profile, host-cpu, slow
# RUN: %pytest %s

import json
import os
import subprocess

import flows
import numpy as np
import oneflow as flow
import pytest

import oneflow_iree as ofi
from oneflow_iree.bench.results import read_results
from oneflow_iree.toolchain import find_toolchain

X = np.random.default_rng(0).standard_normal((6, 16), np.float32)
FLOPS_OF_A_ROW = 2 * 16 * 16


def profiled(model, *inputs):
    with ofi.profile(repeats=1) as report:
        model(*inputs)
    (call,) = report.calls
    assert sum(row.calls for row in call.rows) == len(call.timeline)
    return call.rows


def flops_by_layer(rows):
    return {row.module_path: row.flops for row in rows if row.flops}


def test_a_scans_flops_count_for_each_step():
    model = ofi.compile(flows.Scans(), X, dynamic={0: {0: "n"}})
    assert flops_by_layer(profiled(model, X[:5])) == {"first": 5 * FLOPS_OF_A_ROW}


def test_only_the_side_that_the_sizes_choose_has_rows():
    model = ofi.compile(flows.BySize(), X, dynamic={0: {0: "n"}})
    assert flops_by_layer(profiled(model, X)) == {"first": 6 * FLOPS_OF_A_ROW}
    assert flops_by_layer(profiled(model, X[:2])) == {"second": 2 * FLOPS_OF_A_ROW}
    assert flops_by_layer(profiled(model, X[:0])) == {}


def test_a_loop_on_data_has_rows_but_no_flops():
    rows = profiled(ofi.compile(flows.Loops(), X), X)
    assert [(x.calls, x.flops) for x in rows if "packed_matmul" in x.ops] == [(3, 0)]


def test_profiling_leaves_the_state_alone():
    model = ofi.compile(flows.Appends(), X)
    assert flops_by_layer(profiled(model, X)) == {"first": 6 * FLOPS_OF_A_ROW}
    assert model.state_dict()["count"] == 1


def test_bench_compares_the_first_call_of_a_program_with_state(cli, tmp_path):
    options = f"--input 6x16 --peers eager --rounds 3 --threads 1 -o {tmp_path}"
    ended = cli(f"bench {flows.__file__}:Averages {options}")
    assert ended.status == 0, ended.stdout
    (case,) = read_results(tmp_path / "results.json").cases
    assert (case.checked_against, case.flops) == ("eager", 6 * FLOPS_OF_A_ROW)


def test_run_and_export_give_a_size_from_data_and_a_changed_input(cli, tmp_path):
    np.save(tmp_path / "x.npy", X)
    model, count = f"{flows.__file__}:cuts_and_doubles --input {tmp_path}/x.npy", (X > 1).sum()
    outputs = json.loads(cli(f"run {model} --json").stdout)["outputs"]
    assert [x["type"] for x in outputs] == [f"{count}xf32", "i64"]

    assert (
        "Output 2 is the new value of input 0." in cli(f"export {model} -o {tmp_path}/out").stdout
    )
    path = f"{find_toolchain().program('iree-run-module').parent}:{os.defpath}"
    subprocess.run([tmp_path / "out/run.sh"], env={"PATH": path}, check=True)
    for index, expected in enumerate([X.ravel()[:count], count, X * 2]):
        np.testing.assert_array_equal(np.load(tmp_path / f"out/output{index}.npy"), expected)

    ended = cli(f"export {flows.__file__}:Averages --input 6x16 -o {tmp_path}/state")
    assert (ended.status, "save it as a bundle" in ended.stderr) == (2, True)


@pytest.mark.parametrize(
    ("name", "op"), [("Scans", "scan"), ("Loops", "while"), ("Averages", "state")]
)
def test_quantize_names_what_it_cannot_take(name, op):
    with pytest.raises(ofi.Error, match=f"quantize does not take a program with 'oneflow.{op}'"):
        ofi.quantize(getattr(flows, name)(), [(X,)])


@pytest.mark.parametrize("name", ["BySize", "Cuts", "Recurs"])
def test_quantize_takes_what_has_a_straight_form(name):
    module = getattr(flows, name)()
    model = ofi.quantize(module, [(X,)], dynamic={0: {0: "n"}} if name != "Recurs" else None)
    expected = module(flow.tensor(X)).numpy()
    assert np.linalg.norm(model(X) - expected) < 0.03 * np.linalg.norm(expected)
