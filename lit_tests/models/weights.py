# --weights: each source, and the keys that are accepted or refused.
# REQUIRES: oneflow
# RUN: %pytest %s

import json
import os
import struct
from contextlib import suppress
from pathlib import Path

import numpy as np
import oneflow as flow
import pytest
from oneflow import nn
from safetensors.numpy import save_file

from oneflow_iree.models.weight_files import read_weights
from oneflow_iree.models.weights import load_weights
from oneflow_iree.support.errors import Error

os.environ["HF_HUB_OFFLINE"] = "1"  # Before the client is imported, so that no case goes out.


class Graph(nn.Graph):
    def __init__(self, net):
        super().__init__()
        self.net = net

    def build(self, x):
        return self.net(x)


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def new_net():
    return nn.Sequential(nn.Linear(3, 2), nn.BatchNorm1d(2)).eval()


def arrays(net):
    return {key: tensor.numpy().copy() for key, tensor in net.state_dict().items()}


def write_safetensors_by_hand(dtype, shape, data):
    header = json.dumps({"w": {"dtype": dtype, "shape": shape, "data_offsets": [0, len(data)]}})
    with open("source", "wb") as file:
        file.write(struct.pack("<Q", len(header)) + header.encode() + data)


def write_old_checkpoint(net):
    for key, tensor in net.state_dict().items():
        flow.save(tensor, "source")
        next(Path("source").glob("tensor_*")).rename(f"source/{key}")
    Path("source/pickled_data").rename("source/snapshot_done")


def write_repo_folder(net):
    os.mkdir("source")
    save_file(arrays(net), "source/model.safetensors")


WRITERS = {
    "safetensors": lambda net: save_file(arrays(net), "source"),
    "repo folder": write_repo_folder,
    "checkpoint": lambda net: flow.save(net.state_dict(), "source"),
    "old checkpoint": write_old_checkpoint,
    "module prefix": lambda net: flow.save(nn.ModuleDict({"module": net}).state_dict(), "source"),
    "wider floats": lambda net: save_file(arrays(net.double()), "source"),
    "no batch counter": lambda net: save_file(
        {key: value for key, value in arrays(net).items() if "tracked" not in key}, "source"
    ),
}


@pytest.mark.parametrize("wrap", [lambda net: net, Graph], ids=["module", "graph"])
@pytest.mark.parametrize("form", WRITERS)
def test_each_source_loads(form, wrap):
    trained, net = new_net(), new_net()
    trained[1].running_var.fill_(3)
    expected = arrays(trained)
    WRITERS[form](trained)
    load_weights(wrap(net), read_weights("source"))
    np.testing.assert_equal(arrays(net), expected)
    assert net[0].weight.dtype == flow.float32


def test_a_graph_takes_its_own_checkpoint():
    trained, net = new_net(), new_net()
    flow.save(Graph(trained).state_dict(), "source")
    load_weights(Graph(net), read_weights("source"))
    np.testing.assert_equal(arrays(net), arrays(trained))


def test_bfloat16():
    write_safetensors_by_hand("BF16", [1, 2], bytes.fromhex("c03f 20c1"))
    assert read_weights("source")["w"].tolist() == [[1.5, -10]]


def test_tensors_derived_in_eval_follow_the_new_weights_and_no_mode_changes():
    class Caching(nn.Linear):
        def train(self, mode=True):
            self.doubled = self.weight * 2
            return super().train(mode)

    weights = {"weight": np.full((1, 1), 4, np.float32)}
    in_eval, in_training = Caching(1, 1, bias=False).eval(), Caching(1, 1, bias=False)
    load_weights(in_eval, weights)
    load_weights(in_training, weights)
    assert in_eval.doubled.item() == 8
    assert (in_eval.training, in_training.training) == (False, True)


def test_all_faults_are_named_and_nothing_is_changed():
    net = new_net()
    before = arrays(net)
    weights = arrays(new_net()) | {"0.bias": np.ones(5), "1.bias": np.ones(2, np.int8)}
    weights |= {f"head{index}": np.ones(1) for index in range(10)}
    del weights["1.running_var"]
    with pytest.raises(Error) as refusal:
        load_weights(net, weights)
    assert str(refusal.value).splitlines() == [
        "missing weights: 1.running_var",
        "unexpected weights: head0; head1; head2; head3; head4; head5; head6; head7; and 2 more",
        "weights of the wrong shape: 0.bias is (5,), not (2,)",
        "weights of the wrong dtype: 1.bias is int8, not float32",
    ]
    np.testing.assert_equal(arrays(net), before)


def test_programs_that_take_no_weights():
    with pytest.raises(Error, match="a function has no named weights"):
        load_weights(flow.relu, {})
    graph = Graph(new_net())
    graph._compile(flow.ones(1, 3))  # A short call can crash nn.Graph: see docs/benchmarking.md.
    with pytest.raises(Error, match="has already run"):
        load_weights(graph, arrays(new_net()))


@pytest.mark.parametrize(
    "source", ["absent", "runs/a.safetensors", "runs/a.pt", "./runs/a", "a/b/c", "here/best"]
)
def test_a_mistyped_path_is_not_sent_to_the_hub(source):
    os.mkdir("here")
    with pytest.raises(Error, match=r"^cannot read \S+: No such file"):
        read_weights(source)


@pytest.mark.parametrize("source", ["nobody/net.a1_in1k", "hf:here/best"])
def test_a_repo_that_cannot_be_fetched(source):
    os.mkdir("here")
    with pytest.raises(Error, match=r"Hugging Face did not give its model\.safetensors"):
        read_weights(source)


@pytest.mark.parametrize("call", [os.mkdir, Path.mkdir, eval, np.load, flow.load])
def test_a_checkpoint_calls_nothing(call):
    class Calling:
        def __reduce__(self):
            return call, ("made",)

    flow.save({"w": Calling()}, "source")
    with pytest.raises(Error, match=f"would call '.*{call.__name__}', which a state dict does not"):
        read_weights("source")
    assert os.listdir() == ["source"]


def test_a_checkpoint_reads_nothing_outside_its_folder():
    flow.save({"w": flow.ones(2)}, "source")
    (tensor,), pickled = Path("source").glob("tensor_*"), Path("source/pickled_data")
    outside = "../" + "x" * (len(tensor.name) - 3)
    tensor.symlink_to(tensor.rename(outside[3:]).absolute())
    with pytest.raises(Error, match="is a link that leaves"):
        read_weights("source")
    pickled.write_bytes(pickled.read_bytes().replace(tensor.name.encode(), outside.encode()))
    with pytest.raises(Error, match="points outside"):
        read_weights("source")


def test_a_checkpoint_gives_what_oneflow_loads():
    dtypes = ("float16", "float32", "float64", "int8", "uint8", "int32", "int64", "bool")
    state = {name: flow.tensor(np.arange(6).astype(name).reshape(2, 3)).T for name in dtypes}
    tied = nn.Parameter(flow.tensor(2.5))
    flow.save(state | {"a": tied, "b": tied, "empty": flow.ones(0, 2)}, "source")
    ours, theirs = read_weights("source"), flow.load("source")
    assert list(ours) == list(theirs)
    for key, tensor in theirs.items():
        np.testing.assert_array_equal(ours[key], tensor.numpy(), strict=True)


def write_cyclic_checkpoint():
    state = {}
    state["again"] = state
    flow.save(state, "source")


def write_damaged_checkpoint(pattern):
    flow.save(new_net().state_dict(), "source")
    for path in Path("source").glob(pattern):
        os.truncate(path, 4)


@pytest.mark.parametrize(
    ("write", "message"),
    [
        (lambda: write_safetensors_by_hand("F32", [2], b"short"), "is not a safetensors file"),
        (lambda: write_safetensors_by_hand("F8_E4M3", [1], b"0"), "'w' has the unsupported dtype"),
        (lambda: os.mkdir("source"), "holds neither a state dict"),
        (lambda: write_damaged_checkpoint("pickled_data"), "cannot read the checkpoint 'source'"),
        (lambda: write_damaged_checkpoint("*/out"), "has 4 bytes, but 2x3xf32 takes 24"),
        (lambda: write_damaged_checkpoint("*/meta"), "a file in it is damaged or cut short"),
        (lambda: flow.save(new_net(), "source"), "would call .*Sequential.*state_dict"),
        (write_cyclic_checkpoint, "'again' repeats another part of it"),
        (lambda: flow.save([1], "source"), "is of type list: save the model's state_dict"),
        (lambda: flow.save({"epoch": 3}, "source"), "'epoch' is not a tensor"),
    ],
)
def test_unreadable_sources(write, message):
    write()
    with pytest.raises(Error, match=message):
        read_weights("source")


def test_any_altered_byte_of_a_checkpoint_gives_arrays_or_a_refusal():
    flow.save(nn.Linear(3, 2).state_dict(), "source")
    for file in (Path("source/pickled_data"), next(Path("source").glob("*/meta"))):
        whole, rng = file.read_bytes(), np.random.default_rng(0)
        for place in range(len(whole)):
            file.write_bytes(whole[:place] + rng.bytes(1) + whole[place + 1 :])
            with suppress(Error):
                assert all(x.dtype == np.float32 for x in read_weights("source").values())
        file.write_bytes(whole)
