# REQUIRES: oneflow, host-cpu, slow
# RUN: %pytest %s
"""Commands that are interrupted, and native code that ends the process."""

import os
import shlex
import signal
import socket
import time
from pathlib import Path

import psutil
import pytest

from oneflow_iree.toolchain import find_toolchain

PROGRAMS = """\
import ctypes, os, subprocess, sys, time
import oneflow as flow

def aborts():
    open("pid", "w").write(str(subprocess.Popen(["sleep", "300"]).pid))
    print(flow.linalg.inv(flow.zeros(2, 2)))

def is_killed():
    os.kill(os.getpid(), 9)

def stays_in_native_code():
    mutex = ctypes.create_string_buffer(64)
    ctypes.CDLL(None).pthread_mutex_lock(mutex)
    print("stuck", flush=True)
    ctypes.CDLL(None).pthread_mutex_lock(mutex)

def exits(x):
    sys.exit(0)

def waits(x):
    print("waiting", flush=True)
    while not os.path.exists("resumed"):
        time.sleep(0.1)
    sys.exit(7)
"""


def have_ended(processes):
    return not any(x.is_running() and x.status() != psutil.STATUS_ZOMBIE for x in processes)


@pytest.fixture
def programs(shell):
    Path("programs.py").write_text(PROGRAMS)


def test_an_abort_of_oneflow_names_the_users_line(shell, programs):
    output = shell.run("verify", "programs.py:aborts", "--input=4", status=2)
    assert "the input matrix is singular" in output
    assert f"{shell.folder}/programs.py:6: error: OneFlow, IREE or other native code" in output
    assert not psutil.pid_exists(int(Path("pid").read_text()))


def test_the_reader_of_a_crashs_message_is_spared(shell, programs):
    through_cat = ["bash", "-c", 'exec "$@" 2> >(cat)', "bash"]
    output = shell.run("run", "programs.py:aborts", "--input=4", before=through_cat, status=2)
    assert "ended the process (SIGABRT)" in output


def test_a_program_that_exits_has_not_passed(shell, programs):
    output = shell.run("verify", "programs.py:exits", "--input=4", status=2)
    assert "programs.py:18: error: the program called sys.exit(0)" in output


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_ends_the_setting_up_of_oneflow(shell, ending, monkeypatch):
    Path("hidden").mkdir()
    Path("hidden/sitecustomize.py").write_text("import sys; sys.modules['oneflow'] = None")
    monkeypatch.setenv("PYTHONPATH", str(shell.folder / "hidden"))
    with socket.create_server(("127.0.0.1", 0)) as silent_index:
        silent_index.settimeout(120)
        monkeypatch.setenv("UV_INDEX_URL", f"http://127.0.0.1:{silent_index.getsockname()[1]}")
        process = shell.start("verify", "flowvision:resnet18")
        with silent_index.accept()[0]:
            children = psutil.Process(process.pid).children(recursive=True)
            assert "uv" in [child.name() for child in children]
            process.send_signal(ending)
            assert "downloads about 2 GB" in shell.finish(process, 128 + ending)
    assert have_ended(children)
    assert [x for x in shell.cache.glob("environments/*") if x.is_dir()] == []


def test_a_paused_command_goes_on(shell, programs):
    process = shell.start("verify", "programs.py:waits", "--input=4")
    assert "waiting\n" in process.stdout
    process.send_signal(signal.SIGSTOP)
    time.sleep(2)
    process.send_signal(signal.SIGCONT)
    time.sleep(1)
    Path("resumed").touch()
    assert "the program called sys.exit(7)" in shell.finish(process, 2)


def test_a_kill_by_the_system(shell, programs):
    assert "lack of memory" in shell.run("run", "programs.py:is_killed", "--input=4", status=2)


@pytest.mark.parametrize(("ending", "status"), [(signal.SIGINT, 130), (signal.SIGKILL, -9)])
def test_a_command_that_is_stuck_in_native_code_still_ends(shell, programs, ending, status):
    process = shell.start("run", "programs.py:stays_in_native_code", "--input=4")
    assert "stuck\n" in process.stdout
    children = psutil.Process(process.pid).children()
    process.send_signal(ending)
    shell.finish(process, status)
    shell.eventually(lambda: have_ended(children))


@pytest.mark.parametrize("send", [os.kill, os.killpg])
def test_ctrl_c_ends_the_compiler_and_its_children(shell, send, monkeypatch):
    for folder in ("iree", "tmp"):
        Path(folder).mkdir()
    monkeypatch.setenv("TMPDIR", str(shell.folder / "tmp"))
    real, mark = (
        shlex.quote(str(x))
        for x in (find_toolchain().program("iree-compile"), shell.folder / "hung")
    )
    Path("iree/iree-run-module").symlink_to(find_toolchain().program("iree-run-module"))
    Path("iree/iree-compile").write_text(
        f'#!/bin/sh\n[ "$1" = input.mlir ] || exec {real} "$@"\n'
        f"trap '' INT TERM\nsleep 300 &\n: >{mark}\nwait\n"
    )
    Path("iree/iree-compile").chmod(0o755)
    process = shell.start("compile", shell.model, "--toolchain=./iree", start_new_session=True)
    shell.eventually(Path("hung").exists)
    children = psutil.Process(process.pid).children(recursive=True)
    send(process.pid, signal.SIGINT)
    shell.eventually(lambda: process.send_signal(signal.SIGINT) or process.poll() is not None)
    assert shell.finish(process, 130).count("interrupted") == 1
    assert len(children) == 3
    assert have_ended(children)
    assert os.listdir("tmp") == []
