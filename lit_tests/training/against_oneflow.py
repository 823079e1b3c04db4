# A compiled step gives the results and the weights of OneFlow's own nn.Graph, step after step.
# REQUIRES: oneflow
# RUN: %pytest %s %if !slow %{ -k groups %}
import pickle

import numpy as np
import pytest
from training_graphs import GRAPHS, history, run_with_real_graphs, tensors_of

import oneflow_iree as ofi
from oneflow_iree.checks.compare import MODEL_TOLERANCE, compare


@pytest.fixture(scope="module")
def truth(request, tmp_path_factory):
    """From another process, since an nn.Graph may abort."""
    folder = tmp_path_factory.mktemp("truth")
    names = [x.callspec.params["name"] for x in request.session.items]
    run_with_real_graphs("training_graphs.py", folder, *names)
    return lambda name: pickle.loads((folder / name).read_bytes())


@pytest.mark.parametrize("name", GRAPHS)
def test_steps(name, truth):
    graph, data = GRAPHS[name]()
    before = tensors_of(graph)
    step = ofi.compile(graph, *data[0])
    found = history(step, data, lambda: step.state_dict()["model"])
    for number, (ours, theirs) in enumerate(zip(found, truth(name), strict=True)):
        assert ours.keys() == theirs.keys()
        if "2.num_batches_tracked" in theirs:  # An nn.Graph leaves it at 0; we count as eager does.
            parts = graph.config.proto.num_gradient_accumulation_steps or 1
            theirs["2.num_batches_tracked"] += (number + 1) * parts
        for key in ours:
            comparison = compare(ours[key].astype(theirs[key].dtype), theirs[key], MODEL_TOLERANCE)
            assert comparison.ok, f"{key} of step {number} {comparison.problem}"
    np.testing.assert_equal(tensors_of(graph), before)
    assert not graph.is_compiled
