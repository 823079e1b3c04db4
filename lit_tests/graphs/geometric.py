# REQUIRES: slow, oneflow
# RUN: env PYTHONPATH=%S/Inputs %pytest %s
"""Eager and compiled layers give PyTorch Geometric's results, with its state dicts."""

import functools
import subprocess
from pathlib import Path

import numpy as np
import oneflow as flow
import pytest
import zoo

import oneflow_iree as ofi
from oneflow_iree.checks.compare import MODEL_TOLERANCE, compare
from oneflow_iree.models import graphs
from oneflow_iree.support.environments import REFERENCE

GRAPHS = (
    "karate_club",
    "isolated_nodes",
    "repeated_edges",
    "self_loops",
    "wide_scores",
    "no_edges",
)


@pytest.fixture(scope="module")
def reference(tmp_path_factory):
    file = tmp_path_factory.mktemp("geometric") / "answers.npz"
    script = Path(__file__).parent / "Inputs" / "ask_geometric.py"
    subprocess.run([REFERENCE.python, script, file], env=REFERENCE.variables(), check=True)
    arrays = dict(np.load(file))
    return lambda start: {
        k.removeprefix(start): x for k, x in arrays.items() if k.startswith(start)
    }


@pytest.fixture(scope="module")
def engines(reference):
    modules = zoo.layers(graphs, flow.nn).eval()
    modules.load_state_dict({name: flow.tensor(x) for name, x in reference("weights/").items()})
    program = functools.partial(zoo.results, graphs, modules)

    def eager(*arrays):
        return {name: x.numpy() for name, x in program(*map(flow.tensor, arrays)).items()}

    club = reference("inputs/karate_club/").values()
    dynamic = {0: {0: "nodes"}, 1: {1: "edges"}, 2: {0: "edges"}, 3: {0: "nodes"}}
    return {
        "eager": eager,
        "static": ofi.compile(program, *club),
        "dynamic": ofi.compile(program, *club, dynamic=dynamic),
    }


@pytest.mark.parametrize("graph", GRAPHS)
@pytest.mark.parametrize("engine", ["eager", "static", "dynamic"])
def test_same_results(reference, engines, engine, graph):
    found = engines[engine](*reference(f"inputs/{graph}/").values())
    expected = reference(f"results/{graph}/")
    assert found.keys() == expected.keys()
    problems = {k: compare(found[k], x, MODEL_TOLERANCE).problem for k, x in expected.items()}
    assert not {name: problem for name, problem in problems.items() if problem}
