# REQUIRES: oneflow, host-cpu
# RUN: %pytest %s
"""The guide's record takes the place of the real one, and must do as well."""

import shlex
from dataclasses import replace

from blocks import blocks

from oneflow_iree.backend.iree import workarounds
from oneflow_iree.checks.known_bugs import Reproducer
from oneflow_iree.cli.main import parse
from oneflow_iree.cli.toolchain import execute
from oneflow_iree.compiler.config import Config
from oneflow_iree.toolchain import find_toolchain


def test_the_example(monkeypatch):
    names, config = {}, Config(find_toolchain())
    exec(*blocks("adding-a-workaround", "python"), names)
    (bug,) = names["BUGS"]
    real = workarounds.KNOWN_BUGS[bug.name]
    assert replace(real, workaround=bug.workaround) == bug
    reproducer = Reproducer.of(bug.reproducer)
    linalg = reproducer.lower(config).text()

    families = [[bug if x is real else x for x in family] for family in workarounds._FAMILIES]
    monkeypatch.setattr(workarounds, "_FAMILIES", families)
    assert reproducer.lower(config).text() == linalg
    result = execute(parse(shlex.split(*blocks("adding-a-workaround", "sh"))[1:]))
    assert result.ok
    if config.toolchain.version in bug.releases.split():
        assert "present" in result.text
