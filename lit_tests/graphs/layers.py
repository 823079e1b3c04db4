# REQUIRES: oneflow
# RUN: %pytest %s
"""The graph layers: compiled against eager, and what they refuse."""

import numpy as np
import oneflow as flow
import pytest
from oneflow import nn

import oneflow_iree as ofi
from oneflow_iree.checks.compare import MODEL_TOLERANCE, compare
from oneflow_iree.models import graphs
from oneflow_iree.testing import seeded

RNG = np.random.default_rng(0)
X = RNG.standard_normal((7, 3), np.float32)
# A repeated edge, two loops on one node, a node that is only a source, and an isolated one.
EDGE_INDEX = np.int64([[0, 0, 1, 1, 2, 5, 3, 4, 2], [1, 1, 1, 1, 0, 0, 4, 3, 3]])
BATCH = np.int64([0, 0, 0, 2, 2, 0, 2])


class Classifier(nn.Module):
    def __init__(self):
        super().__init__()
        self.gcn, self.sage = graphs.GCNConv(3, 4), graphs.SAGEConv(3, 4)
        self.gin, self.gat = graphs.GINConv(nn.Tanh(), 0.5), graphs.GATConv(3, 2, heads=2)

    def forward(self, x, edge_index, batch):
        nodes = [layer(x, edge_index) for layer in (self.gcn, self.sage, self.gin, self.gat)]
        pools = (graphs.global_add_pool, graphs.global_mean_pool, graphs.global_max_pool)
        return *nodes, *(pool(nodes[0], batch, 3) for pool in pools)


@pytest.fixture(scope="module")
def module():
    return seeded(Classifier())


@pytest.fixture(scope="module")
def compiled(module):
    dynamic = {0: {0: "nodes"}, 1: {1: "edges"}, 2: {0: "nodes"}}
    return ofi.compile(module, X, EDGE_INDEX, BATCH, dynamic=dynamic)


def in_eager(module, *arrays):
    return [y.numpy() for y in module(*map(flow.tensor, arrays))]


def assert_close(found, expected):
    for pair in zip(found, expected, strict=True):
        assert not compare(*pair, MODEL_TOLERANCE).problem


def test_compiled_matches_eager(module, compiled):
    assert_close(compiled(X, EDGE_INDEX, BATCH), in_eager(module, X, EDGE_INDEX, BATCH))


def test_one_module_for_any_graph(module, compiled, tmp_path):
    compiled.save(tmp_path / "graphs.ofi")
    loaded = ofi.load(tmp_path / "graphs.ofi")
    for nodes, edges in ((1, 1), (2, 50), (40, 1), (333, 2000)):
        x, batch = RNG.standard_normal((nodes, 3), np.float32), RNG.integers(0, 3, nodes)
        inputs = x, RNG.integers(0, nodes, (2, edges)), batch
        assert_close(loaded(*inputs), in_eager(module, *inputs))


def test_every_layer_is_fused(compiled):
    optimized = compiled.mlir("optimized")
    assert optimized.count("gather_scatter_add") == 3  # GraphSAGE and GIN share one sum
    assert "arg_sort" not in optimized


def test_attention_with_scores_far_apart(module, compiled):
    x = X * np.float32([1e-3, 1, 1e-2, 1e6, 1e3, 3, 1e9])[:, None]
    weight, left, right, bias = (
        np.float64(module.gat.state_dict()[name].numpy())
        for name in ("lin.weight", "att_src", "att_dst", "bias")
    )
    h = (x @ weight.T).reshape(7, 2, 2)
    for found in (compiled(x, EDGE_INDEX, BATCH)[3], in_eager(module, x, EDGE_INDEX, BATCH)[3]):
        for node in range(7):
            sources = [node, *(s for s, t in EDGE_INDEX.T if t == node != s)]
            scores = (h[sources] * left).sum(2) + (h[node] * right).sum(2)
            scores = np.maximum(scores, 0.2 * scores)
            shares = np.exp(scores - scores.max(0))
            row = (h[sources] * (shares / shares.sum(0))[..., None]).sum(0).ravel() + bias
            assert_close([found[node]], [np.float32(row)])


@pytest.mark.parametrize("end", [0, 1])
@pytest.mark.parametrize("bad", [7, -1, 2**40, -(2**63)])
def test_an_id_out_of_range(module, compiled, end, bad):
    edge_index = EDGE_INDEX.copy()
    edge_index[end, 4] = bad
    with pytest.raises(ofi.Error, match="index is out of range for the size nodes"):
        compiled(X, edge_index, BATCH)
    with pytest.raises(ofi.Error, match=f"edge_index holds {bad}, which is out of range"):
        in_eager(module, X, edge_index, BATCH)


def test_a_maximum_over_no_edges():
    layer = graphs.SAGEConv(3, 2, "max", root_weight=False)
    model = ofi.compile(layer, X, EDGE_INDEX, dynamic={1: {1: "edges"}})
    only_bias = np.tile(layer.lin_l.bias.numpy(), (7, 1))
    assert_close([model(X, EDGE_INDEX[:, :0])], [only_bias])
    assert_close([layer(flow.tensor(X), flow.tensor(EDGE_INDEX[:, :0])).numpy()], [only_bias])


def test_with_the_fusion_off():
    layer = graphs.GINConv(nn.Identity())
    model = ofi.compile(layer, X, EDGE_INDEX, disable=["fuse-gather-scatter"])
    assert "gather_scatter" not in model.mlir("optimized")
    assert_close([model(X, EDGE_INDEX)], [layer(flow.tensor(X), flow.tensor(EDGE_INDEX)).numpy()])
    for shift in ([[2], [0]], [[0], [3]], [[-1], [0]], [[0], [-1]]):
        with pytest.raises(ofi.Error, match="index is out of range for the size 7"):
            model(X, EDGE_INDEX + shift)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x, e, b: graphs.GCNConv(3, 4)(x, e.T), r"shape \(2, edges\), not \(9, 2\)"),
        (lambda x, e, b: graphs.GATConv(3, 4)(x, e.float()), "int32 or int64 ids"),
        (lambda x, e, b: graphs.SAGEConv(3, 4)(x[None], e), r"shape \(nodes, features\)"),
        (lambda x, e, b: graphs.GCNConv(3, 4)(x, e, x[0]), r"edge_weight must have the shape \(9,"),
        (lambda x, e, b: graphs.global_add_pool(x, b), "needs size"),
        (lambda x, e, b: graphs.global_max_pool(x, b, 2), "batch holds 2"),
        (lambda x, e, b: graphs.global_mean_pool(x, b[1:], 3), r"batch must have the shape \(7,"),
        (lambda x, e, b: graphs.SAGEConv(3, 4, "lstm"), "no aggr 'lstm'"),
        (lambda x, e, b: graphs.GCNConv(3, 4, add_self_loops=True, normalize=False), "only when"),
        (lambda x, e, b: graphs.GAT(3, 8, 2, heads=3), "3 heads cannot share 8"),
        (lambda x, e, b: graphs.GIN(3, 8, 0), "at least 1"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(ofi.Error, match=message):
        call(*map(flow.tensor, (X, EDGE_INDEX, BATCH)))


def test_every_parameter_has_a_gradient():
    module = seeded(Classifier())
    sum(y.square().sum() for y in module(*map(flow.tensor, (X, EDGE_INDEX, BATCH)))).backward()
    for name, parameter in module.named_parameters():
        assert np.isfinite(parameter.grad.numpy()).all(), name
        assert parameter.grad.numpy().any(), name


def test_a_nan_stays_in_its_own_maximum():
    x, batch = np.random.default_rng(1).standard_normal((200, 3), np.float32), np.arange(200) % 20
    x[[50, 101, 152], :2], x[[30, 31], 0] = np.nan, np.inf
    expected = x.reshape(10, 20, 3).max(axis=0)

    def pool(x, batch):
        return graphs.global_max_pool(x, batch, 20)

    np.testing.assert_array_equal(pool(flow.tensor(x), flow.tensor(batch)).numpy(), expected)
    np.testing.assert_array_equal(ofi.compile(pool, x, batch)(x, batch), expected)
