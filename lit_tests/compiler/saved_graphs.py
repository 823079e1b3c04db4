# REQUIRES: oneflow
# RUN: %pytest %s
import shutil

import numpy as np
import oneflow as flow
import pytest
from oneflow import nn

import oneflow_iree as ofi
from oneflow_iree.checks.verify import verify_against
from oneflow_iree.testing import seeded

X = np.random.default_rng(0).standard_normal((2, 3, 6, 6)).astype(np.float32)
MASK = np.array([True, False])


class Network(nn.Module):
    def __init__(self):
        super().__init__()
        self.features = nn.Sequential(nn.Conv2d(3, 3, 3, padding=1), nn.BatchNorm2d(3), nn.ReLU6())
        self.head = nn.Linear(27, 2)

    def forward(self, x, mask):
        y = nn.functional.max_pool2d(self.features(x) + x, 2)
        # OneFlow's file returns these in the order they are ready, the mask first.
        return self.head(y.flatten(1)), y, mask.unsqueeze(0)


def save(module, folder, *inputs):
    class Graph(nn.Graph):
        def __init__(self):
            super().__init__()
            self.m = module

        def build(self, *args):
            return self.m(*args)

    graph = Graph()
    results = graph(*map(flow.tensor, inputs))
    flow.save(graph, str(folder))
    return results


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    folder = tmp_path_factory.mktemp("saved")
    return folder, [x.numpy() for x in save(seeded(Network()), folder, X, MASK)]


def test_it_gives_the_graphs_results_in_order(saved):
    report = verify_against(ofi.compile(saved[0]), [X, MASK], saved[1])
    assert report.ok, report


def test_other_shapes_are_refused(saved):
    with pytest.raises(ofi.Error, match=r"takes \(2x3x6x6xf32, 2xi1\), not \(1x3x6x6xf32, 2xi1\)"):
        ofi.compile(saved[0], X[:1], MASK)


def test_its_mlir_alone_lacks_the_weights(saved):
    with pytest.raises(
        ofi.Error, match=r"8 of the program's variables have no value: m\.features\.0\.weight"
    ):
        ofi.compile(saved[0] / "model.mlir")


def link_weights_outside(folder):
    weight = next(folder.glob("*/out"))
    weight.symlink_to(weight.rename(folder.parent / "elsewhere"))


def rename_bias(folder):
    file = folder / "model.mlir"
    file.write_text(file.read_text().replace('"m.head.bias"', '"../m.head.bias"'))


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (
            lambda folder: (folder / "m.head.bias/out").write_bytes(b"1234"),
            "has 4 bytes, but 2xf32 takes 8",
        ),
        (lambda folder: (folder / "m.head.bias/out").unlink(), "cannot read .*m.head.bias"),
        (lambda folder: (folder / "model.mlir").unlink(), "has no model.mlir"),
        (lambda folder: (folder / "model.mlir").write_bytes(b"\xff"), "is not UTF-8"),
        (lambda folder: (folder / "model.mlir").write_text(""), "holds 0 functions"),
        (rename_bias, "points outside"),
        (link_weights_outside, "is a link that leaves"),
    ],
)
def test_a_damaged_folder_is_refused(saved, tmp_path, damage, message):
    folder = shutil.copytree(saved[0], tmp_path / "copy")
    damage(folder)
    with pytest.raises(ofi.Error, match=message):
        ofi.compile(folder)


def test_a_tensor_that_was_not_saved_is_refused(tmp_path):
    shift = flow.ones(6)
    save(lambda x: x + shift, tmp_path, X)
    with pytest.raises(ofi.Error, match="not registered with the graph"):
        ofi.compile(tmp_path)
