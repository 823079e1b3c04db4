# A compiled step gives the results and the weights of OneFlow's own nn.Graph, step after step.
# REQUIRES: oneflow
# RUN: %pytest %s %if !slow %{ -k groups %}
import pickle
import subprocess
import sys

import numpy as np
import pytest
import training_graphs
from training_graphs import GRAPHS, history, tensors_of

import oneflow_iree as ofi
from oneflow_iree.checks.compare import MODEL_TOLERANCE, compare


@pytest.fixture(scope="module")
def truth(request, tmp_path_factory):
    """From another process, since an nn.Graph may abort."""
    folder = tmp_path_factory.mktemp("truth")
    names = [x.callspec.params["name"] for x in request.session.items]
    subprocess.run([sys.executable, training_graphs.__file__, folder, *names], check=True)
    return lambda name: pickle.loads((folder / name).read_bytes())


@pytest.mark.parametrize("name", GRAPHS)
def test_steps(name, truth):
    graph, data = GRAPHS[name]()
    before = tensors_of(graph)
    step = ofi.compile(graph, *data[0])
    found = history(
        step,
        data,
        lambda: {k[6:]: v for k, v in step.state_dict().items() if k.startswith("model.")},
    )
    for number, (ours, theirs) in enumerate(zip(found, truth(name), strict=True)):
        assert ours.keys() == theirs.keys()
        for key in ours:
            comparison = compare(ours[key], theirs[key], MODEL_TOLERANCE)
            assert comparison.ok, f"{key} of step {number} {comparison.problem}"
    np.testing.assert_equal(tensors_of(graph), before)
    assert not graph.is_compiled
