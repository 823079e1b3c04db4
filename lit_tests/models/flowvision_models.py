# flowvision:NAME, and its conditioned weights.
# REQUIRES: oneflow, flowvision
# RUN: %pytest %s
# END.

import re
import sys
from pathlib import Path

import numpy as np
import oneflow as flow
import pytest
from oneflow import nn

from oneflow_iree.models import flowvision_models
from oneflow_iree.models.conditioning import condition
from oneflow_iree.models.inputs import random_array
from oneflow_iree.support.errors import Error

SHAPE = (1, 3, 8, 8)


def output(module, shape, seed):
    x = random_array(shape, np.dtype(np.float32), np.random.default_rng(seed))
    with flow.no_grad():
        return module(flow.tensor(x)).numpy()


def state(module):
    return {key: tensor.numpy().tolist() for key, tensor in module.state_dict().items()}


def small_net(seed):
    # The second norm sees one value a channel, so only the floor keeps its variance from zero.
    net = nn.Sequential(
        nn.Conv2d(3, 8, 3), nn.BatchNorm2d(8), nn.AdaptiveAvgPool2d(1), nn.BatchNorm2d(8)
    )
    condition(net, SHAPE, np.random.default_rng(seed))
    return net


def test_the_seed_alone_decides_the_weights():
    assert state(small_net(1)) == state(small_net(1)) != state(small_net(2))


def test_a_conditioned_module_is_in_eval_mode_and_stays_fixed():
    net = small_net(0)
    before = state(net)
    output(net, SHAPE, seed=1)
    assert state(net) == before
    assert not any(part.training for part in net.modules())


def test_a_channel_that_did_not_vary_is_not_amplified():
    assert np.abs(output(small_net(0), SHAPE, seed=1)).max() < 10


def test_norms_after_relus_do_not_amplify_small_errors():
    layers = [nn.Conv2d(3, 64, 1)]
    for _ in range(30):
        layers += [nn.ReLU(), nn.BatchNorm2d(64), nn.Conv2d(64, 64, 1)]
    net, rng = nn.Sequential(*layers), np.random.default_rng(0)
    condition(net, SHAPE, rng)
    x = random_array(SHAPE, np.dtype(np.float32), rng)
    with flow.no_grad():
        exact, nudged = (net(flow.tensor(x + error)).numpy() for error in (0, 1e-4))
    assert np.abs(exact - nudged).max() < 0.03  # The ordinary floor gives 0.1.


# Fresh, MobileNetV2 gives outputs near 1e-9. SqueezeNet has no norms to rescue it.
# LeViT has norms over tokens, which can make it explode.
@pytest.mark.parametrize("name", ["mobilenet_v2", "squeezenet1_1", "levit_128s"])
def test_conditioned_outputs_are_moderate_and_follow_the_input(name):
    module = flowvision_models.build_conditioned(name, np.random.default_rng(0))
    first, second = (output(module, flowvision_models.input_shape(name), seed) for seed in (1, 2))
    assert 0.1 < np.abs(first).max() < 100
    assert np.abs(first - second).max() > 0.01 * np.abs(first).max()


def test_image_sizes_are_those_that_flowvision_documents():
    documented = {
        name: int(match[1] or match[2])
        for name, factory in flowvision_models.factories().items()
        if (match := re.search(r"(\d{3}) ?x ?\1|should be \(\d+, (\d+)\)", factory.__doc__ or ""))
    }
    assert len(documented) > 150
    assert {name: flowvision_models.input_shape(name)[-1] for name in documented} == documented


def test_each_family_that_runs_in_eager_is_verified_once_and_documented():
    here = Path(__file__).parent
    runs = "".join(path.read_text() for path in here.glob("families_*.test"))
    members = re.findall(r"RUN: +(\w+)", runs)
    family_of = {name: build.__module__ for name, build in flowvision_models.factories().items()}
    eager = {x for x in family_of.values() if not re.search(r"\.(detection|resnest)\b", x)}
    assert sorted(family_of[name] for name in members) == sorted(eager)
    rows = re.findall(r"`(\w+)` \| (\d+)", (here.parents[1] / "docs/models.md").read_text())
    assert dict(rows) == {name: str(flowvision_models.input_shape(name)[-1]) for name in members}


def test_a_width_in_a_name_is_not_an_image_size():
    assert flowvision_models.input_shape("levit_384") == (1, 3, 224, 224)


def test_a_segmentation_model_does_not_download_its_backbone(monkeypatch):
    monkeypatch.delattr("flowvision.models.mobilenet_v3.load_state_dict_from_url")
    assert not flowvision_models.build("lraspp_mobilenet_v3_large_coco").training


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("resnet-50", "flowvision has no model 'resnet-50': did you mean resnet50"),
        ("", r"flowvision has no model '': .*model_list\(\)"),
        ("resnest50", "flowvision cannot build 'resnest50': AttributeError: "),
    ],
)
def test_refused_names(name, message):
    with pytest.raises(Error, match=message):
        flowvision_models.build_conditioned(name, np.random.default_rng(0))


def test_a_model_that_fails_in_eager(monkeypatch):
    monkeypatch.setattr(flowvision_models, "input_shape", lambda _: (1, 4, 32, 32))
    with pytest.raises(Error, match="does not run in OneFlow eager: "):
        flowvision_models.build_conditioned("shufflenet_v2_x0_5", np.random.default_rng(0))


@pytest.mark.parametrize(
    ("absent", "message"),
    [
        ("flowvision.models", "flowvision cannot be imported .* flowvision==0.2.1"),
        ("scipy", "flowvision cannot build 'googlenet': ModuleNotFoundError: .*scipy"),
    ],
)
def test_a_missing_package(monkeypatch, absent, message):
    flowvision_models.factories()
    monkeypatch.setitem(sys.modules, absent, None)
    monkeypatch.delitem(sys.modules, "scipy.stats", raising=False)
    with pytest.raises(Error, match=message):
        flowvision_models.build("googlenet")
