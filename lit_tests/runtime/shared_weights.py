# REQUIRES: oneflow, host-cpu
# RUN: %pytest %s
"""A model's shapes share its weights, and only so many keep a copy that IREE has made."""

import gc
import tracemalloc

import numpy as np
import oneflow as flow
import psutil
import pytest
from oneflow import nn

import oneflow_iree as ofi
from oneflow_iree.runtime.executable import Executable
from oneflow_iree.runtime.weights import shared_parameters
from oneflow_iree.testing import seeded

ROWS = (48, 96, 144)
"""Each takes the same layout of the weights."""


def rows(count, width=1024):
    return np.random.default_rng(count).standard_normal((count, width), np.float32)


def held_by(work):
    """NumPy's own blocks, and the distinct weights that IREE is given, which lie in mappings."""

    def parameters():
        gc.collect()
        modules = (x for x in gc.get_objects() if type(x) is Executable)
        return sum({id(x): x.nbytes for y in modules for x in y._parameters.values()}.values())

    before = parameters()
    tracemalloc.start()
    try:
        kept = work()
        return parameters() - before + tracemalloc.get_traced_memory()[0], kept
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("is_int8", [False, True])
def test_new_shapes_keep_no_weights_in_memory_or_from_a_bundle(is_int8, tmp_path):
    net = seeded(nn.Sequential(nn.Linear(1024, 4096), nn.BatchNorm1d(4096)))
    size, first = 1024 * 4096 * (1 if is_int8 else 4), rows(ROWS[0])
    model = ofi.quantize(net, [first], refine=False) if is_int8 else ofi.compile(net, first)
    held, _ = held_by(lambda: [model(rows(count)).shape for count in ROWS[1:]])
    assert held < size / 2
    model.save(tmp_path / "model.ofi")
    model = None
    gc.collect()
    held, loaded = held_by(lambda: ofi.load(tmp_path / "model.ofi"))
    assert held < 1.5 * size
    for x in map(rows, ROWS):
        want = net(flow.tensor(x)).numpy()
        assert np.linalg.norm(loaded(x) - want) < (0.05 if is_int8 else 1e-5) * np.linalg.norm(want)


def test_weights_that_differ_in_one_bit_stay_apart():
    values = (0.0, -0.0, 1.0, -0.0)
    weights = {str(index): np.zeros(10_000, np.float32) for index in range(len(values))}
    for weight, value in zip(weights.values(), values, strict=True):
        weight[1] = value
    shared_parameters(shared := dict(weights))
    assert all(shared[name].tobytes() == weight.tobytes() for name, weight in weights.items())
    assert shared["1"] is shared["3"]


def test_modules_that_copy_their_weights_are_unloaded_and_still_work(monkeypatch):
    unloaded, unload = [], Executable.unload
    monkeypatch.setattr(Executable, "unload", lambda x: (unloaded.append(x), unload(x)))
    weight = rows(2048).reshape(2, 1024, 1024)
    tensor = flow.tensor(weight)
    model = ofi.compile(lambda x: flow.matmul(x, tensor), rows(1), disable=["matmul-kernel"])
    for count in (2, 3, 4, 5, 1):
        np.testing.assert_allclose(model(rows(count)), rows(count) @ weight, atol=1e-3)
    assert len(unloaded) == 2


def resident():
    gc.collect()
    return psutil.Process().memory_info().rss


def test_a_weight_that_is_still_shared_does_not_keep_its_neighbours():
    shared_parameters(weights := {"large": rows(16384), "small": rows(3)})
    before, small = resident(), weights["small"]
    weights.clear()
    assert before - resident() > 60e6
    np.testing.assert_array_equal(small, rows(3))


def test_a_large_model_keeps_its_other_copies_in_files(tmp_path):
    net = seeded(nn.Sequential(nn.Linear(1024, 8192), nn.BatchNorm1d(8192)))
    want, size = net(flow.tensor(rows(2))).numpy(), 1024 * 8192 * 4
    held, model = held_by(lambda: ofi.compile(net, rows(1)))
    assert held < 1.5 * size
    with flow.no_grad():
        net[0].weight.zero_()
    np.testing.assert_allclose(model(rows(2)), want, atol=1e-4)
    model.save(path := tmp_path / "model.ofi")
    model = ofi.load(path)
    path.write_bytes(b"")  # Nothing may still be mapped.
    np.testing.assert_allclose(model(rows(2)), want, atol=1e-4)


def test_an_aligned_input_is_read_in_place_only_if_nothing_can_write_it():
    x, layer, ids = flow.tensor(rows(512)), seeded(nn.Linear(1024, 3)), flow.tensor([1, 1])
    assert x.numpy().ctypes.data % 64 == 0
    reads = ofi.compile(lambda x: layer(x[1:]), x)
    updates = ofi.compile(lambda x: (layer(x), flow._C.index_add(x * 1, 0, ids, x[:2], 1)), x)
    assert [
        model._first.executable._conventions["main"].only_read for model in (reads, updates)
    ] == [{0}, set()]
    updates(x)
    np.testing.assert_array_equal(x.numpy(), rows(512))
    np.testing.assert_allclose(reads(x).numpy(), layer(x[1:]).numpy(), atol=1e-4)
