# REQUIRES: oneflow, host-cpu
# RUN: %pytest %s
"""`toolchain bugs` on a reproducer, which runs without its workaround and then with it."""

import json
import shlex
import subprocess

from oneflow_iree.toolchain import find_toolchain


def crossed_reads(*toolchain):
    command = ["oneflow-iree", "toolchain", "bugs", *toolchain, "--only=crossed-reads", "--json"]
    done = subprocess.run(command, stdout=subprocess.PIPE, check=False)
    (entry,) = json.loads(done.stdout)["bugs"]
    return done.returncode, entry


def test_a_bug_that_is_worked_around():
    status, entry = crossed_reads()
    assert status == 0
    if find_toolchain().version in entry["releases"]:
        assert entry["status"] == "present"
        assert "elements wrong" in entry["detail"]


def test_a_reproducer_that_still_fails_with_its_workaround(tmp_path):
    compiler = shlex.quote(str(find_toolchain().program("iree-compile")))
    for name, line in {
        "iree-compile": f'exec {compiler} "$@"',
        "iree-run-module": "exit 3",
    }.items():
        (tmp_path / name).write_text(f"#!/bin/sh\n{line}\n")
        (tmp_path / name).chmod(0o755)
    status, entry = crossed_reads(tmp_path)
    assert (status, entry["status"]) == (1, "UNFIXED")
    assert "exit status 3" in entry["detail"]
