# A crash or a hang costs only its own program, and is put down to whoever caused it.
# REQUIRES: oneflow, host-cpu, slow
# RUN: %pytest -o pythonpath=%S/../Inputs %s

import shlex
from pathlib import Path

import numpy as np
import pytest
from faulty_toolchain import faulty_toolchain

from oneflow_iree.checks.fuzz.checking import FuzzWorker, JointFailure, check_scripts
from oneflow_iree.checks.fuzz.script import Script, source_text
from oneflow_iree.checks.fuzz.summary import StaticSummary
from oneflow_iree.toolchain import find_toolchain


def script(number, expression, **fields):
    source = source_text("", {"x": "np.float32([1, 2, 3])"}, {}, [f"return {expression}"])
    return Script(0, number, source, **fields)


@pytest.fixture
def check(tmp_path):
    def run(folder, *scripts, seconds=120):
        toolchain = find_toolchain(folder)
        with FuzzWorker(toolchain, seconds, tmp_path / "cache") as worker:
            answers = list(check_scripts(worker, scripts))
        summary = StaticSummary(0, toolchain)
        for answer in answers:
            summary.add(answer)
        outcomes = {x.script.number: x for x in answers if not isinstance(x, JointFailure)}
        assert sorted(outcomes) == [x.number for x in scripts]
        assert summary.counts.total() == len(scripts)
        return [outcomes[x.number] for x in scripts], summary

    return run


def test_programs_that_are_left_out_are_shown_with_their_causes(check):
    outcomes, summary = check(
        None,
        script(0, "(flow.tensor([-(2**63)]) // flow.tensor([-1])).numpy()"),
        script(1, "x + flow._oneflow_internal._C.rand(3)"),
        script(2, "x + 1", expected=(np.float32([0, 0, 0]),)),
        script(3, "x.reshape(2, 2)"),
        script(4, "x * 2"),
    )
    statuses = [x.status for x in outcomes]
    assert statuses == ["discarded", "refused", "discarded", "discarded", "matched"]
    text = str(summary)
    assert "outcomes: 1 matched, 0 failed, 1 refused, 3 discarded" in text
    assert "discarded: eager crashed (SIGFPE) (in the whole program)\n    program 0\n" in text
    assert "refused: 'oneflow.uniform' is not supported" in text
    assert "discarded: eager gives other results" in text
    summary.counts["matched"] = 0
    assert not summary.ok
    assert str(summary).endswith("FAIL: no program was compared")


def test_a_runtime_that_takes_the_worker_with_it(check, tmp_path):
    """As one that runs in process does. This one does so for the function of program 1."""
    folder = faulty_toolchain(tmp_path / "iree", "none")
    runtime, real = folder / "iree-run-module", find_toolchain().program("iree-run-module")
    runtime.unlink()
    runtime.write_text(
        "#!/bin/sh\nread -r _ _ _ worker _ </proc/$PPID/stat\n"  # The job's shell is in between.
        'case "$*" in *fuzz_0_1*) kill -SEGV $worker; exit;; esac\n'
        f'exec {shlex.quote(str(real))} "$@"\n'
    )
    runtime.chmod(0o755)
    outcomes, _ = check(folder, *(script(i, f"x * {i + 2}") for i in range(3)))
    assert [x.status for x in outcomes] == ["matched", "failed", "matched"]
    assert str(outcomes[1].failure) == "crash: the runtime crashed (SIGSEGV)"


def test_a_module_that_fails_only_as_a_whole_is_a_finding(check, tmp_path):
    folder = faulty_toolchain(tmp_path / "iree", "crash", "@fuzz_0_1")
    outcomes, summary = check(folder, script(0, "x * 2"), script(1, "x * 3"))
    assert [x.status for x in outcomes] == ["matched", "matched"]
    assert "finding 1: crash: iree-compile crashed (SIGSEGV) (only in a module" in str(summary)
    assert "to make the module again: --seed 0 --only 0,1 --jobs 1" in str(summary)
    assert not summary.ok
    summary.add(JointFailure((script(2, "x"), script(3, "x")), summary.findings[0].failure))
    assert [len(finding.scripts) for finding in summary.findings] == [4]


def test_so_is_one_that_ends_the_worker_and_it_leaves_no_files(check, tmp_path):
    folder = faulty_toolchain(tmp_path / "iree", "crash", "@fuzz_0_1")
    compiler, note = folder / "iree-compile", tmp_path / "working folder"
    fault = f"pwd -P > {shlex.quote(str(note))}; kill -SEGV $PPID; exit"
    compiler.write_text(compiler.read_text().replace("kill -SEGV $$", fault))
    outcomes, summary = check(folder, script(0, "x * 2"), script(1, "x * 3"))
    assert [x.status for x in outcomes] == ["matched", "matched"]
    assert "finding 1: crash: oneflow-iree crashed (SIGSEGV) (only in a module" in str(summary)
    assert not Path(note.read_text().strip()).exists()
