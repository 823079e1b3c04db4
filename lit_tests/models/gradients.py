# Six models in training mode give eager's gradients, and a rule that is off by 1% fails the check.
# REQUIRES: slow, oneflow, flowvision, host-cpu
# RUN: env PYTHONPATH=%S/../Inputs:%S/../../benchmarks %pytest %s
import pytest
from gradient_errors import NAMES, model_named
from spoilt_rules import spoilt

import oneflow_iree as ofi

SPOILT = {
    "resnet50": "max_pool_2d",
    "mobilenet_v2": "adaptive_avg_pool2d",
    "vit_small": "gelu",
    "bert_base": "softmax",
    "gpt2": "rsqrt",
    "gcn": "relu",
}


@pytest.mark.parametrize("name", NAMES)
def test_each_gradient_matches(name):
    module, inputs = model_named(name, seed=0)
    report = ofi.verify(module, *inputs, gradients=True, repeats=1)
    print(report)
    assert report.ok
    assert {x.name for x in report.gradients} >= {f"'{x}'" for x, _ in module.named_parameters()}
    assert all(x.is_zero or x.comparison.allowed < 2e-3 * x.size for x in report.gradients)


@pytest.mark.parametrize("name", NAMES)
def test_a_spoilt_rule_is_named(name):
    module, inputs = model_named(name, seed=0)
    with spoilt(SPOILT[name], 1.01):
        report = ofi.verify(module, *inputs, gradients=True, repeats=1)
    print(report)
    assert not report.ok
    assert (report.localisation.cause, report.localisation.op.name) == ("rule", SPOILT[name])
