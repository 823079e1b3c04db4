# REQUIRES: oneflow
# RUN: %pytest %s
import collections
import contextlib
import json
import subprocess
import sys
import tracemalloc
import zipfile
from pathlib import Path

import numpy as np
import pytest
from oneflow import nn

import oneflow_iree as ofi
from oneflow_iree.support import progress
from oneflow_iree.testing import seeded

X = np.random.default_rng(0).standard_normal((2, 3, 5, 5)).astype(np.float32)
Result = collections.namedtuple("Result", "scores label")
WITHOUT_ONEFLOW = """
import sys
sys.modules["oneflow"] = None
import numpy, oneflow_iree
folder = sys.argv[1]
result = oneflow_iree.load(f"{folder}/model.ofi")({"image": numpy.load(f"{folder}/x.npy")}, label="cat")
assert result.label == "cat"
numpy.save(f"{folder}/y.npy", result.scores)
"""
SAVES_IN_FORKS = """
import multiprocessing, sys, oneflow_iree
model = oneflow_iree.load(sys.argv[1], threads=1)
def save(index):
    model.save(f"{sys.argv[1]}.{index % 4}")
with multiprocessing.get_context("fork").Pool(4) as pool:
    pool.map(save, range(100))
"""


@pytest.fixture(scope="module")
def model():
    layers = seeded(nn.Sequential(nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4), nn.ReLU()))
    compiled = ofi.compile(
        lambda batch, label: Result(layers(batch["image"]), label),
        {"image": X},
        kwargs={"label": "cat"},
    )
    compiled({"image": X[:1]}, label="cat")
    return compiled


@pytest.fixture
def bundle(model, tmp_path):
    model.save(tmp_path / "model.ofi")
    return tmp_path / "model.ofi"


def scores(model, x=X):
    return model({"image": x}, label="cat").scores


def rewrite(
    bundle, change_manifest=lambda manifest: None, change_member=lambda name, content: content
):
    with zipfile.ZipFile(bundle) as archive:
        members = {name: change_member(name, archive.read(name)) for name in archive.namelist()}
    manifest = json.loads(members["manifest.json"])
    change_manifest(manifest)
    with zipfile.ZipFile(bundle, "w") as archive:
        for name, content in (members | {"manifest.json": json.dumps(manifest)}).items():
            archive.writestr(name, content)


def load_and_tell_if_compiled(bundle, monkeypatch):
    monkeypatch.setenv("ONEFLOW_IREE_CACHE", str(bundle.parent / "empty cache"))
    steps = []
    with progress.reported_to(lambda step: contextlib.nullcontext(steps.append(step))):
        loaded = ofi.load(bundle)
    return loaded, any(step.startswith("Compiling") for step in steps)


def test_it_runs_where_oneflow_cannot_be_imported(model, bundle):
    np.save(bundle.parent / "x.npy", X)
    subprocess.run([sys.executable, "-c", WITHOUT_ONEFLOW, bundle.parent], check=True)
    np.testing.assert_array_equal(np.load(bundle.parent / "y.npy"), scores(model))


def test_it_holds_every_variant_and_each_weight_once(model, bundle, monkeypatch):
    loaded, was_compiled = load_and_tell_if_compiled(bundle, monkeypatch)
    assert not was_compiled
    np.testing.assert_array_equal(scores(loaded, X[:1]), scores(model, X[:1]))
    assert sum(name.startswith("weights/") for name in zipfile.ZipFile(bundle).namelist()) == 2
    with pytest.raises(
        ofi.Error, match=r"takes \(\{'image': 2x3x5x5xf32\}, label='cat'\) or .*, not .*label='dog'"
    ):
        loaded({"image": X}, label="dog")


@pytest.mark.parametrize(
    "change",
    [
        lambda variant: variant["target"]["features"].append("a feature of no processor"),
        lambda variant: variant["toolchain"].update(iree="1.0"),
        lambda variant: variant.update(linalg_digest="of another lowering"),
    ],
)
def test_a_module_that_does_not_fit_is_compiled_again(model, bundle, change, monkeypatch):
    rewrite(bundle, lambda manifest: change(manifest["variants"][0]))
    loaded, was_compiled = load_and_tell_if_compiled(bundle, monkeypatch)
    assert was_compiled
    np.testing.assert_array_equal(scores(loaded), scores(model))


def test_a_loaded_bundle_saves_to_the_same_bytes(bundle):
    ofi.load(bundle).save(bundle.with_name("again.ofi"))
    assert bundle.with_name("again.ofi").read_bytes() == bundle.read_bytes()


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (Path.unlink, "cannot read"),
        (lambda path: path.write_bytes(path.read_bytes()[:-100]), "not a bundle, or is damaged"),
        (
            lambda path: rewrite(
                path, change_member=lambda name, x: x[::-1] if name.startswith("weights") else x
            ),
            "does not match its checksum",
        ),
        (
            lambda path: rewrite(path, lambda manifest: manifest.update(version=99)),
            "format version 99.*upgrade",
        ),
        (
            lambda path: rewrite(path, lambda manifest: manifest.update(format="other")),
            "not a bundle's",
        ),
        (
            lambda path: rewrite(
                path,
                lambda manifest: manifest["variants"][0]["outputs"].update(
                    kind="tuple", children=[], keys=[]
                ),
            ),
            "signature does not fit",
        ),
    ],
)
def test_damage_is_refused(bundle, damage, message):
    damage(bundle)
    with pytest.raises(ofi.Error, match=message):
        ofi.load(bundle)


def test_a_loaded_model_outlives_its_path(model, bundle):
    loaded, before = ofi.load(bundle), bundle.read_bytes()
    ofi.compile(lambda x: x + x, X).save(bundle)
    loaded.save(bundle)
    assert bundle.read_bytes() == before
    bundle.unlink()
    loaded.save(bundle)
    assert bundle.read_bytes() == before


def test_a_loaded_model_still_runs_when_its_file_is_overwritten(model, bundle):
    loaded = ofi.load(bundle)
    bundle.write_bytes(bytes(bundle.stat().st_size))
    np.testing.assert_array_equal(scores(loaded), scores(model))
    with pytest.raises(ofi.Error, match=r"model\.ofi has changed since it was loaded"):
        loaded.save(bundle.with_name("again.ofi"))
    assert list(bundle.parent.iterdir()) == [bundle]


def test_forked_processes_read_a_loaded_bundle_at_once(bundle):
    subprocess.run([sys.executable, "-c", SAVES_IN_FORKS, bundle], check=True)


def test_a_loaded_model_keeps_one_copy_of_its_weights(tmp_path):
    layer = seeded(nn.Linear(1024, 1024))
    ofi.compile(layer, np.ones((1, 1024), np.float32)).save(tmp_path / "linear.ofi")
    tracemalloc.start()
    loaded = ofi.load(tmp_path / "linear.ofi")
    held = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert loaded.input_types
    assert held < 1.5 * layer.weight.numpy().nbytes


def test_a_failed_save_keeps_the_old_file(bundle):
    before = bundle.read_bytes()
    with pytest.raises(ofi.Error, match="a bundle cannot store <built-in function abs>"):
        ofi.compile(lambda x, function: x, X, abs).save(bundle)
    assert bundle.read_bytes() == before
    assert list(bundle.parent.iterdir()) == [bundle]


def test_saving_into_a_missing_folder(model, tmp_path):
    with pytest.raises(ofi.Error, match=r"cannot write .*No such file"):
        model.save(tmp_path / "missing" / "model.ofi")
