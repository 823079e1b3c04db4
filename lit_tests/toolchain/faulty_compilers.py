# REQUIRES: host-cpu
# RUN: %pytest %s
"""Each toolchain here is the real one behind a script that can misbehave."""

import contextlib
import os
import re
import shlex
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import psutil
import pytest

import oneflow_iree as ofi
import oneflow_iree.ops
from oneflow_iree.checks.batch import FailedModule, build_modules
from oneflow_iree.compiler.config import Config
from oneflow_iree.ir.parser import parse_graph
from oneflow_iree.toolchain import find_toolchain

PROGRAM = """
func.func @f(%x: tensor<2xf32>) -> tensor<2xf32> {
  %w = "oneflow.variable"() {op_name = "w", value = dense<WEIGHT> : tensor<2xf32>} : () -> tensor<2xf32>
  %0 = "oneflow.broadcast_mul"(%x, %w) : (tensor<2xf32>, tensor<2xf32>) -> tensor<2xf32>
  return %0 : tensor<2xf32>
}"""
X = np.float32([1, 2])


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("ONEFLOW_IREE_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "my iree").mkdir()
    return tmp_path / "my iree"


def wrap(folder, on_compile=":", on_run=":"):
    """Log each real compile, after running the given shell commands."""
    log = shlex.quote(str(folder / "log"))
    hooks = {
        "iree-compile": f'[ "$1" = input.mlir ] && {{ {on_compile}; echo compiled >> {log}; }}',
        "iree-run-module": on_run,
    }
    for name, hook in hooks.items():
        real = shlex.quote(str(find_toolchain().program(name)))
        (folder / name).write_text(f'#!/bin/sh\n{hook}\nexec {real} "$@"\n')
        (folder / name).chmod(0o755)


def compile_with(folder, weight="3.0", **options):
    return ofi.compile(
        parse_graph(PROGRAM.replace("WEIGHT", weight), "f.mlir"), toolchain=folder, **options
    )


def compiles(folder):
    return (folder / "log").read_text().count("compiled")


def test_the_cache_survives_new_weights_but_not_new_flags_or_a_rebuilt_compiler(folder):
    wrap(folder)
    assert compile_with(folder)(X).tolist() == [3, 6]
    assert compile_with(folder, "5.0")(X).tolist() == [5, 10]
    assert compiles(folder) == 1
    compile_with(folder, optimize=False)
    assert compiles(folder) == 2
    wrap(folder, on_compile="true")
    compile_with(folder)
    assert compiles(folder) == 3


def test_a_damaged_entry_is_compiled_again(folder, cache):
    wrap(folder)
    compile_with(folder)
    (entry,) = (path for path in (cache / "modules").iterdir() if not path.suffix)
    entry.write_bytes(entry.read_bytes()[:-9])
    assert compile_with(folder)(X).tolist() == [3, 6]
    assert compiles(folder) == 2


def test_a_cache_that_cannot_be_written_only_costs_time(folder, cache):
    wrap(folder)
    cache.write_text("a file, where a folder should be")
    assert compile_with(folder)(X).tolist() == [3, 6]


def test_processes_that_share_a_cache_compile_once(folder):
    wrap(folder)
    (folder / "f.mlir").write_text(PROGRAM.replace("WEIGHT", "3.0"))
    script = "import numpy, oneflow_iree as o; print(o.compile('f.mlir', toolchain='.')(numpy.float32([1, 2])))"
    processes = [
        subprocess.Popen([sys.executable, "-c", script], cwd=folder, stdout=subprocess.PIPE)
        for _ in range(3)
    ]
    assert [process.communicate()[0] for process in processes] == [b"[3. 6.]\n"] * 3
    assert compiles(folder) == 1


def test_a_crash_leaves_a_reproducer_and_no_cache_entry(folder):
    wrap(folder, on_compile=f"[ -e {shlex.quote(str(folder))}/mended ] || kill -SEGV $$")
    with pytest.raises(ofi.CompilerError, match=r"iree-compile crashed \(SIGSEGV\)") as caught:
        compile_with(folder)
    script = Path(re.search("reproducer: (.*)", str(caught.value))[1])
    for file in script.parent.iterdir():
        assert not re.search(rf"{re.escape(str(folder))}|cpu=host", file.read_text())
    variables = {"PATH": f"{folder}:/usr/bin:/bin"}
    assert subprocess.run([script], check=False, env=variables).returncode == -11
    (folder / "mended").touch()
    subprocess.run([script], check=True, env=variables)
    assert compile_with(folder)(X).tolist() == [3, 6]


def test_a_compilers_complaint_points_at_the_users_line(folder):
    wrap(folder, on_compile="sed -i s/arith.mulf/arith.muli/ input.mlir")
    with pytest.raises(
        ofi.CompilerError, match=r"^f\.mlir:4: iree-compile failed \(exit status 1\): 'arith.muli'"
    ):
        compile_with(folder)


def test_a_joint_module_is_split_at_the_function_that_the_log_names(folder):
    complaint = "echo 'error: in @case6_dispatch_0' >&2; exit 1"
    attempts = folder / "attempts"
    fails = (
        f"echo >> {shlex.quote(str(attempts))}; grep -q math.floor input.mlir && {{ {complaint}; }}"
    )
    wrap(folder, on_compile=fails)
    program = """func.func @case{}(%x: tensor<2xf32>) -> tensor<2xf32> {{
      %0 = "oneflow.{}"(%x) : (tensor<2xf32>) -> tensor<2xf32>
      return %0 : tensor<2xf32>
    }}"""
    texts = (program.format(i, "floor" if i == 6 else "ceil") for i in range(16))
    graphs = {str(i): parse_graph(text, "f.mlir") for i, text in enumerate(texts)}
    modules = list(build_modules(graphs, Config(find_toolchain(folder)), load=None))
    assert [x.keys for x in modules if isinstance(x, FailedModule)] == [("6",)]
    assert attempts.read_text().count("\n") == 4


def test_a_compiler_that_writes_nothing(folder):
    wrap(folder, on_compile="exit 0")
    with pytest.raises(ofi.CompilerError, match="wrote no module"):
        compile_with(folder)


def test_a_hang_is_ended_with_its_children(folder, monkeypatch):
    wrap(folder, on_compile=f"sleep 600 & echo $! > {shlex.quote(str(folder))}/pid; wait")
    monkeypatch.setenv("ONEFLOW_IREE_TIME_LIMIT", "3")
    with pytest.raises(ofi.CompilerError, match="timed out after 3 s"):
        compile_with(folder)
    pid = int((folder / "pid").read_text())
    # A killed process still has to be scheduled before it ends.
    deadline = time.monotonic() + 120
    with contextlib.suppress(psutil.NoSuchProcess):
        while psutil.Process(pid).status() != psutil.STATUS_ZOMBIE:
            assert time.monotonic() < deadline, "the child is still running"
            time.sleep(0.05)


@pytest.mark.parametrize(
    ("on_run", "message"),
    [("kill -ABRT $$", r"crashed \(SIGABRT\)"), ("exit 0", "did not write a whole 2xf32")],
)
def test_a_faulty_runtime(folder, on_run, message):
    wrap(folder, on_run=on_run)
    with pytest.raises(ofi.ExecutionError, match=message):
        compile_with(folder)(X)


def test_folders_that_are_no_toolchain(folder, monkeypatch):
    with pytest.raises(ofi.Error, match="is not a folder"):
        compile_with(folder / "missing")
    with pytest.raises(ofi.Error, match="has no iree-compile"):
        compile_with(folder)
    (folder / "iree-compile").touch()
    with pytest.raises(ofi.Error, match=r"cannot run .*Permission denied"):
        compile_with(folder)
    monkeypatch.setitem(os.environ, "ONEFLOW_IREE_TIME_LIMIT", "soon")
    with pytest.raises(ofi.Error, match="must be a positive number of seconds"):
        compile_with(None)
