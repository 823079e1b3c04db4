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


def save(module, folder, *inputs, **keywords):
    """Save it as a graph, and return what the program gives in eager."""

    class Graph(nn.Graph):
        def __init__(self):
            super().__init__()
            self.m = module

        def build(self, *args, **kwargs):
            return self.m(*args, **kwargs)

    graph, tensors = Graph(), list(map(flow.tensor, inputs))
    named = {name: flow.tensor(array) for name, array in keywords.items()}
    graph._compile(*tensors, **named)  # A short call can crash nn.Graph: see docs/benchmarking.md.
    flow.save(graph, str(folder))
    return module(*tensors, **named)


def assert_gives(folder, inputs, expected):
    results = ofi.compile(folder).call_flat(inputs)
    for result, tensor in zip(results, expected, strict=True):
        np.testing.assert_array_equal(result, tensor.numpy(), strict=True)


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
        (lambda folder: (folder / "model.mlir").write_text(""), "holds no function"),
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


def test_names_that_end_in_numbers_do_not_change_the_order(tmp_path):
    def program(x, scale_9, shift_1):
        many = [x + index for index in range(11)]
        return {"p_32": x * scale_9, "p.1_16": {"z_2": x - shift_1, "a_1": many}, "last": -x}

    inputs = [np.float32([value]) for value in (2, 3, 5)]
    want = save(program, tmp_path, inputs[0], scale_9=inputs[1], shift_1=inputs[2])
    inner = want["p.1_16"]
    assert_gives(tmp_path, inputs, [want["p_32"], inner["z_2"], *inner["a_1"], want["last"]])
    with pytest.raises(ofi.Error, match="takes its inputs by position"):
        ofi.verify(tmp_path, inputs[0], kwargs={"scale_9": inputs[1], "shift_1": inputs[2]})


def test_booleans_are_told_from_int8(tmp_path):
    def program(x, small, targets):
        some, top = flow.any(x, 1), flow.in_top_k(targets, x, 2)
        chosen = flow.where(flow.all(small, 1), some, top)
        flag = flow.broadcast_like(top.unsqueeze(1), small)
        return some, top, chosen, flow.all(small), flag, flow.where(flag, small, small * 2)

    x = np.float32([[0, 0, 0], [3, 1, 2]])
    inputs = [x + np.float32([[0, 0, 0], [1, 0, 0]]), x.astype(np.int8), np.int64([0, 1])]
    assert_gives(tmp_path, inputs, save(program, tmp_path, *inputs))


def writing(body):
    scope = {}
    exec(f"def program(x):\n y = x * 2; one = x[2, 3]; {body}", scope)
    return scope["program"]


GRID = np.arange(12, dtype=np.float32).reshape(3, 4)


@pytest.mark.parametrize(
    "body",
    [
        "y[0][1] = one; return y + 1",
        "y.view(-1)[5] = one; return y",
        "y.T[1] = one; return y.sum(0)",
        "y.chunk(2, 1)[1][0] = one; return y[:, 2]",
        "y.detach()[0] = one; return y",
        "row = y[0]; row[1] = one; return y, row",
        "row = y[0]; row.fill_(7); return y, row",
        "row = y[0]; y[0, 1] = one; return y, row",
        "row = y[0]; y += 1; row[1] = one; return y",
        "y.diagonal()[1:] = one; return y",
    ],
)
def test_a_write_that_the_graph_lost_is_refused(tmp_path, body):
    save(writing(body), tmp_path, GRID)
    with pytest.raises(ofi.Error, match=r"model\.mlir:\d+: the saved graph lost this in-place"):
        ofi.compile(tmp_path)


def test_a_write_that_the_next_call_would_read_is_refused(tmp_path):
    class Delay(nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer("last", flow.zeros(3, 4))

        def forward(self, x):
            y = x + self.last
            self.last[0] = x[0]
            return y

    save(Delay(), tmp_path, GRID)
    with pytest.raises(ofi.Error, match="lost this in-place write"):
        ofi.compile(tmp_path)


def test_writes_that_the_graph_kept_give_eagers_results(tmp_path):
    bodies = [
        "y[:, 1] += 1; y[0] = one; return y,",
        "z = y.clone(); z[0] = y[1]; z[1] = y[0]; return y, z",
        "a, b = y[:, 0], y[:, 1]; y[:, 0] = a - b; y[:, 1] = b * 2; return y,",
        "row = y[0]; row[1] = one; y[0] = row; return y,",
        "before = y + 1; row = y[0]; row[1] = one; return before, row, y[1]",
        "flat = y.T.reshape(-1); flat[1] = one; return y, flat",
    ]
    want = save(lambda x: [y for body in bodies for y in writing(body)(x)], tmp_path, GRID)
    assert_gives(tmp_path, [GRID], want)


def test_verify_says_that_it_did_not_run_the_program(saved):
    report = ofi.verify(saved[0], X, MASK, repeats=1)
    assert "not with the program that wrote it" in report.to_json()["compared_with"]
    assert f"Compared with {report.compared_with}." in str(report)
