# Each op of the installed OneFlow is supported, or refused for a reason.
# REQUIRES: oneflow
# RUN: %pytest -o pythonpath=%S/Inputs %s

import runpy
from pathlib import Path

import registry

from oneflow_iree.ir.spec import REFUSED
from oneflow_iree.lowering.registry import RULES
from oneflow_iree.ops import OPS
from oneflow_iree.ops.canonical import CANONICALIZERS
from oneflow_iree.ops.out_of_scope import CUDA_ONLY

PAGE = runpy.run_path(str(Path(__file__).parents[2] / "tools" / "coverage_page.py"))
SUPPORTED = OPS.keys() - PAGE["OUR_OPS"]


def test_every_op_is_accounted_for():
    assert len(registry.op_names()) == PAGE["ONEFLOW_OP_COUNT"]
    assert sorted(registry.op_names() - SUPPORTED - REFUSED.keys()) == []


def test_every_name_is_one_of_oneflows():
    assert sorted((SUPPORTED | REFUSED.keys()) - registry.op_names()) == []


def test_no_core_op_is_refused():
    assert sorted(PAGE["CORE_OPS"] - (SUPPORTED - REFUSED.keys())) == []


def test_every_supported_op_has_a_rule():
    assert sorted(SUPPORTED - RULES.keys() - CANONICALIZERS.keys()) == []


def test_a_spelling_has_no_lowering_of_its_own():
    assert sorted(RULES.keys() & CANONICALIZERS.keys()) == []


def test_every_refusal_says_what_to_do():
    assert [reason for reason in set(REFUSED.values()) if "; " not in reason] == []


def test_cuda_only_ops_have_no_cpu_kernel():
    kernels = registry.kernel_conditions()
    refused = [op for op, reason in REFUSED.items() if reason == CUDA_ONLY]
    on_cpu = [op for op in refused if not all("device_type == kCUDA" in x for x in kernels[op])]
    assert on_cpu == []
