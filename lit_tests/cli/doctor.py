# REQUIRES: oneflow, flowvision, host-cpu
# RUN: %pytest %s

from pathlib import Path

from oneflow_iree.toolchain.target import host_target


def test_a_sound_installation(cli):
    ended = cli("doctor --json")
    assert {check["name"]: check["ok"] for check in ended.json["checks"]} == dict.fromkeys(
        ["Python", "OneFlow", "flowvision", "toolchain", "CPU", "device", "cache", "compiling"],
        True,
    )
    assert ended.status == 0


def test_each_problem_comes_with_its_fix(cli, monkeypatch):
    Path("broken").mkdir()
    Path("broken/oneflow.py").write_text("import os; os.kill(os.getpid(), 9)")
    Path("broken/flowvision.py").write_text("__version__ = '0.2.2'")
    monkeypatch.setenv("PYTHONPATH", str(Path("broken").absolute()))
    monkeypatch.setenv("ONEFLOW_IREE_CACHE", "broken/oneflow.py/cache")
    monkeypatch.setattr("platform.machine", lambda: "s390x")
    monkeypatch.setattr("oneflow_iree.cli.doctor.host_target", host_target.__wrapped__)
    ended = cli("doctor --toolchain broken")
    assert ended.status == 1
    assert ended.stdout.count("PROBLEM") == ended.stdout.count("fix: ") == 6
    for cause in (
        "`import oneflow` crashed (SIGKILL)",
        "version 0.2.2 is installed, and only 0.2.1 works",
        "has no iree-compile",
        "IREE has no release for s390x",
        "oneflow.py/cache: Not a directory",
    ):
        assert cause in ended.stdout
