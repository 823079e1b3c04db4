# RUN: %pytest %s
"""The registry of known bugs, its switches and its probes. each_known_bug.py tries them all."""

import re
import shlex
import subprocess
from pathlib import Path

import numpy as np
import pytest

import oneflow_iree as ofi
import oneflow_iree.ops
from oneflow_iree.backend.iree import workarounds
from oneflow_iree.backend.iree.known_bug import IN_RULE, Probe
from oneflow_iree.backend.iree.workarounds import KNOWN_BUGS
from oneflow_iree.ir.parser import parse_graph
from oneflow_iree.runtime.bundle import Bundle
from oneflow_iree.toolchain import find_toolchain

PROBED = [bug for bug in KNOWN_BUGS.values() if isinstance(bug.reproducer, Probe)]
PROBED_RELEASES = ("20241104.1068", "3.8.0", "3.11.0", "3.13.0", "3.14.0")

IGNORES_AN_INPUT = """
func.func @f(%x: tensor<2xf32>, %y: tensor<2xf32>) -> tensor<2xf32> {
  %0 = "oneflow.relu"(%y) : (tensor<2xf32>) -> tensor<2xf32>
  return %0 : tensor<2xf32>
}"""


@pytest.fixture
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("ONEFLOW_IREE_CACHE", str(tmp_path / "cache"))


def wrap(folder, on_trial=":"):
    """The toolchain under test, which logs each run of a trial after the given shell command."""
    log = shlex.quote(str(folder / "log"))
    hook = f'[ "$1" = --module=module ] && {{ echo tried >> {log}; {on_trial}; }}'
    for name, line in {"iree-compile": ":", "iree-run-module": hook}.items():
        real = shlex.quote(str(find_toolchain().program(name)))
        (folder / name).write_text(f'#!/bin/sh\n{line}\nexec {real} "$@"\n')
        (folder / name).chmod(0o755)


def has_fault(folder):
    return KNOWN_BUGS["unused-argument"].may_be_in(find_toolchain(folder))


@pytest.mark.parametrize("bug", PROBED, ids=lambda bug: bug.name)
def test_each_trial_has_the_result_that_is_known_of_this_release(bug, tmp_path):
    wrap(tmp_path)
    real = find_toolchain()
    found = bug.may_be_in(real)
    assert bug.may_be_in(find_toolchain(tmp_path)) == found
    if real.version in PROBED_RELEASES:
        assert found == (real.version in bug.releases.split())


def test_a_trial_is_made_once_for_each_build(tmp_path, empty_cache):
    wrap(tmp_path, on_trial="echo 1xi32=7; exit")
    assert not has_fault(tmp_path)
    assert not has_fault(tmp_path)
    assert (tmp_path / "log").read_text() == "tried\n"
    wrap(tmp_path, on_trial="kill -SEGV $$")
    assert has_fault(tmp_path)


def test_a_trial_is_made_again_after_the_linker_is_rebuilt(tmp_path, empty_cache):
    wrap(tmp_path, on_trial="echo 1xi32=7; exit")
    for build in ("first", "second"):
        (tmp_path / "iree-lld").write_text(build)
        assert not has_fault(tmp_path)
    assert (tmp_path / "log").read_text() == "tried\ntried\n"


def test_a_trial_that_cannot_be_made_counts_as_the_fault(tmp_path):
    wrap(tmp_path)
    (tmp_path / "iree-run-module").unlink()
    assert has_fault(tmp_path)


@pytest.mark.parametrize(("on_trial", "barriers"), [("echo 1xi32=7; exit", 0), ("exit 1", 2)])
def test_only_a_toolchain_with_the_fault_gets_the_workaround(tmp_path, on_trial, barriers):
    wrap(tmp_path, on_trial)
    model = ofi.compile(parse_graph(IGNORES_AN_INPUT, "f.mlir"), toolchain=tmp_path)
    assert model.mlir("linalg").count("util.optimization_barrier") == barriers
    if barriers:
        assert model(np.float32([5, 6]), np.float32([-1, 2])).tolist() == [0, 2]


def test_a_workaround_can_be_turned_off(tmp_path):
    wrap(tmp_path, "exit 1")
    (tmp_path / "f.mlir").write_text(IGNORES_AN_INPUT)
    command = ["oneflow-opt", "--lower-to-linalg", f"--toolchain={tmp_path}", tmp_path / "f.mlir"]
    assert b"barrier" in subprocess.check_output(command)
    assert b"barrier" not in subprocess.check_output([*command, "--disable=unused-argument"])


def test_a_loaded_bundle_has_every_workaround(tmp_path):
    # This one changes only a flag, so the linalg cannot tell the two modules apart.
    graph, modules = parse_graph(IGNORES_AN_INPUT, "f.mlir"), []
    ofi.compile(graph, disable=["update-race"]).save(tmp_path / "without.ofi")
    ofi.load(tmp_path / "without.ofi").save(tmp_path / "loaded.ofi")
    ofi.compile(graph).save(tmp_path / "with.ofi")
    for name in ("without", "loaded", "with"):
        modules += [x.binary for x in Bundle(tmp_path / f"{name}.ofi").specializations()]
    assert modules[0].linalg_digest != modules[1].linalg_digest == modules[2].linalg_digest


def test_names_are_unique_and_rules_name_their_bugs():
    assert len(KNOWN_BUGS) == sum(map(len, workarounds._FAMILIES))
    files = Path(ofi.__file__).parent.rglob("*.py")
    source = "".join(x.read_text() for x in files if not x.name.endswith("_bugs.py"))
    source = source.replace("'", '"')  # The mutation benchmark prints the source anew.
    in_rules = {name for name, bug in KNOWN_BUGS.items() if bug.workaround == IN_RULE}
    assert {name for name in KNOWN_BUGS if f'"{name}"' in source} == in_rules
    asking = r'(?:works_around|materialized|force_copy)\(.*?"([a-z0-9-]+)"\)'
    assert set(re.findall(asking, source)) <= in_rules


def bugs(*arguments):
    command = ["oneflow-iree", "toolchain", "bugs", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, check=False)


@pytest.mark.parametrize(("on_trial", "status"), [("echo 1xi32=7", "not seen"), (":", "present")])
def test_the_command_says_whether_a_toolchain_has_a_bug(tmp_path, on_trial, status):
    wrap(tmp_path, f"{on_trial}; exit")
    done = bugs(tmp_path, "--only=unused-argument")
    assert done.returncode == 0
    assert re.search(f"(?m)^{status} +unused-argument\n +The virtual machine crashes", done.stdout)


def test_the_command_refuses_an_unknown_bug():
    done = bugs("--only=nothing")
    assert done.returncode == 2
    assert "there is no known bug 'nothing'; choose among constant-terms, " in done.stderr
