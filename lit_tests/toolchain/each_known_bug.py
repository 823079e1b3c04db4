# REQUIRES: oneflow, host-cpu
# RUN: %pytest %s %if !slow %{ -k switch %}
"""Each reproducer reaches its workaround, passes with it, and fails without it where it is said to."""

import pytest

from oneflow_iree.backend.iree.compilation import compiler_flags, mends_for
from oneflow_iree.backend.iree.workarounds import KNOWN_BUGS
from oneflow_iree.checks.known_bugs import Reproducer, examine
from oneflow_iree.compiler.config import Config
from oneflow_iree.runtime.devices import Device
from oneflow_iree.toolchain import find_toolchain
from oneflow_iree.toolchain.target import find_target, host_target

TOOLCHAIN = find_toolchain()
# The releases were recorded with AVX2. Other vectors give IREE other tiles, and so other failures.
IS_AS_RECORDED = host_target().vector_unit == find_target("x86-64-avx2").vector_unit
# The workaround of the one left out is a second compile, which starts from the same module.
PROGRAMS = [
    name
    for name, bug in KNOWN_BUGS.items()
    if isinstance(bug.reproducer, str) and name != "dynamic-fusion"
]


@pytest.mark.parametrize("name", KNOWN_BUGS)
def test_a_reproducer(name):
    bug = KNOWN_BUGS[name]
    found = examine(bug, TOOLCHAIN)
    assert found.status != "UNFIXED", found.detail
    if TOOLCHAIN.version in bug.releases.split() and not bug.caveat and IS_AS_RECORDED:
        assert found.status != "not seen"
    assert bug.releases or bug.caveat, "say where it fails, or why that is not known"


@pytest.mark.parametrize("name", PROGRAMS)
def test_the_switch_changes_what_iree_is_given(name):
    """This needs neither the device nor a toolchain that has the bug."""
    bug = KNOWN_BUGS[name]
    reproducer, kind = Reproducer.of(bug.reproducer), bug.devices[0]
    device = Device(kind, target="host" if kind == "cpu" else kind)

    def given(*disable):
        config = Config(TOOLCHAIN, disable=[*disable, *bug.hidden_by], device=device)
        return reproducer.lower(config).text(), compiler_flags(config.iree), mends_for(config.iree)

    if name != "softmax-input-as-result" or TOOLCHAIN.has_flag(bug.workaround.text.split("=")[0]):
        assert given() != given(name)
