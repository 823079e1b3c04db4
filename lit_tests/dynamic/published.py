# One bundle of a published model serves every size, and nothing is compiled after it is written.
# REQUIRES: oneflow, flowvision, slow
# RUN: %pytest %s
import subprocess
from contextlib import nullcontext

import numpy as np
import oneflow as flow
import pytest

import oneflow_iree as ofi
from oneflow_iree.checks.compare import MODEL_TOLERANCE, compare
from oneflow_iree.models.resolve import resolve
from oneflow_iree.support import progress


def bundle_of(folder, *arguments):
    path = folder / "model.ofi"
    subprocess.run(["oneflow-iree", "compile", *arguments, "--dynamic", "-o", path], check=True)
    return ofi.load(path)


def check(bundle, module, inputs):
    steps = []
    with progress.reported_to(lambda step: nullcontext(steps.append(step))):
        actual = bundle(*inputs)
    with flow.no_grad():
        expected = module(*map(flow.tensor, inputs)).numpy()
    assert (compare(actual, expected, MODEL_TOLERANCE).problem or None, steps) == (None, [])


def padded_batch(batch, length):
    rng = np.random.default_rng(length)
    positions = np.arange(length)
    mask = (positions < np.linspace(length, length // 2, batch)[:, None]).astype(np.int64)
    types = (positions > length // 3) * mask
    return rng.integers(1000, 20000, (batch, length)) * mask, mask, types


def test_bert(tmp_path):
    name = "hf:google-bert/bert-base-cased"
    bundle, module = bundle_of(tmp_path, name), resolve(name).program
    for sizes in [(1, 4), (2, 37), (8, 128), (1, 384)]:
        check(bundle, module, padded_batch(*sizes))
    with pytest.raises(ofi.Error, match=r"seq=513, but the program needs seq <= 512"):
        bundle(*padded_batch(1, 513))


def test_resnet(tmp_path):
    name, weights = "flowvision:resnet50", "timm/resnet50.a1_in1k"
    bundle = bundle_of(tmp_path, name, "--weights", weights)
    model = resolve(name, ["17x3x224x224"], weights=weights)
    for batch in (1, 2, 5, 17):
        check(bundle, model.program, [model.inputs[0][:batch]])
