"""`oneflow-iree doctor`: tries each part of the installation, and says how to fix any problem."""

from __future__ import annotations

import platform
import sys
import tempfile
from argparse import ArgumentParser, Namespace
from collections.abc import Callable
from dataclasses import asdict, dataclass
from importlib.util import find_spec

from oneflow_iree.backend.iree import cache
from oneflow_iree.cli import options
from oneflow_iree.cli.reporting import Result
from oneflow_iree.support import process, progress
from oneflow_iree.support.errors import Error
from oneflow_iree.support.files import cache_root
from oneflow_iree.toolchain import find_toolchain
from oneflow_iree.toolchain.target import host_target

_VECTOR_FEATURES = ("avx2", "fma", "avx512f", "avx512_vnni", "asimd", "sve")
_TINY_PROGRAM = """
func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> {
  %y = "oneflow.relu"(%x) : (tensor<4xf32>) -> tensor<4xf32>
  return %y : tensor<4xf32>
}
"""


@dataclass(frozen=True)
class _Finding:
    name: str
    ok: bool
    detail: str
    fix: str | None = None

    def __str__(self) -> str:
        line = f"{'ok' if self.ok else 'PROBLEM':<8} {self.name:<11} {self.detail}"
        return (line if self.ok else f"{line}\nfix: {self.fix}").replace("\n", "\n" + " " * 21)


def add_options(parser: ArgumentParser) -> None:
    options.add_toolchain_option(parser)
    options.add_device_option(parser)


def execute(arguments: Namespace) -> Result:
    findings = [
        _Finding("Python", ok=True, detail=f"{platform.python_version()} at {sys.executable}"),
        _check(
            "OneFlow",
            lambda: _framework("oneflow", "0.9.0"),
            "with Python 3.10 on x86-64 Linux, reinstall oneflow-iree; elsewhere, uninstall "
            "OneFlow. Bundles, saved graphs and .mlir files do not need it",
        ),
        _check(
            "flowvision",
            lambda: _framework("flowvision", "0.2.1"),
            "install flowvision==0.2.1, or uninstall it; only flowvision:NAME needs it",
        ),
        _check(
            "toolchain",
            lambda: _toolchain(arguments.toolchain),
            "correct --toolchain or ONEFLOW_IREE_TOOLCHAIN, or reinstall oneflow-iree",
        ),
        _check("CPU", _cpu, "use an x86-64 or AArch64 machine"),
        _check(
            "device",
            lambda: _device(arguments.device, arguments.toolchain),
            "correct --device or ONEFLOW_IREE_DEVICE; `oneflow-iree devices` lists them",
        ),
        _check(
            "cache",
            _cache,
            "set ONEFLOW_IREE_CACHE to a folder that you can write to, and its limit to a size",
        ),
        _check(
            "compiling",
            lambda: _compile_and_run(arguments.device, arguments.toolchain),
            "fix the toolchain and the device first; if they work, report this as a bug",
        ),
    ]
    return Result(
        "\n".join(map(str, findings)),
        {"checks": [asdict(finding) for finding in findings]},
        ok=all(finding.ok for finding in findings),
    )


def _check(name: str, probe: Callable[[], str], fix: str) -> _Finding:
    try:
        with progress.step(f"Checking {name}"):
            return _Finding(name, ok=True, detail=probe())
    except (Error, ImportError, OSError) as error:
        return _Finding(name, ok=False, detail=str(error), fix=fix)


def _framework(package: str, wanted: str) -> str:
    from oneflow_iree.support.environments import capture_environment

    if find_spec(package):
        return _installed_version(package, wanted)
    if (environment := capture_environment()) is None:
        return "it has no release for this platform, where only bundles and stored graphs work"
    if environment.is_installed:
        return f"not in this Python; commands that need it run in {environment.folder}"
    python = "" if environment.finds_python() else ", and Python 3.10 from GitHub, as none is here"
    return f"not in this Python; the first command that needs it downloads about 2 GB{python}"


def _installed_version(package: str, wanted: str) -> str:
    # In another process, since a broken OneFlow aborts the one that imports it. `-c` would put the
    # current folder on the path, where a checkout of OneFlow could pass for the package.
    code = f"import sys; del sys.path[0]; import {package}; print({package}.__version__)"
    finished = process.run([sys.executable, "-c", code])
    if finished.failure:
        last_words = finished.stderr.strip().rpartition("\n")[2]
        raise Error(f"`import {package}` {finished.failure}: {last_words}")
    version = finished.stdout.strip().rpartition("\n")[2]
    if version.partition("+")[0] != wanted:
        raise Error(f"version {version} is installed, and only {wanted} works")
    return version


def _toolchain(name: str | None) -> str:
    toolchain = find_toolchain(name)
    for program in ("iree-opt", "iree-run-module"):
        toolchain.program(program)
    return f"IREE {toolchain.version} with LLVM {toolchain.llvm_version} in {toolchain.folder}"


def _cpu() -> str:
    target = host_target()
    architecture = target.architecture
    if architecture not in ("x86_64", "aarch64"):
        raise Error(f"IREE has no release for {architecture}")
    features = [feature for feature in _VECTOR_FEATURES if feature in target.features]
    return f"{architecture} with {', '.join(features) or 'no wide vector instructions'}"


def _device(name: str | None, toolchain: str | None) -> str:
    from oneflow_iree.runtime.devices import find_device

    device = find_device(name)
    if not device.is_host_cpu and (reason := device.why_unavailable(toolchain)):
        raise Error(reason)
    return f"{device.name}, for {device.compiler_target}"


def _cache() -> str:
    folder = cache_root()
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryFile(dir=folder, buffering=0) as file:
            file.write(b"\0")
    except OSError as error:
        raise Error(f"cannot write to {folder}: {error.strerror}") from error
    return f"{folder}, with a limit of {cache.limit() / 1e6:,.0f} MB"


def _compile_and_run(device: str | None, toolchain: str | None) -> str:
    import numpy as np

    from oneflow_iree import compiler  # Here, so that a broken IREE is a finding.
    from oneflow_iree.ir.parser import parse_graph

    # A module from the cache would not show that the compiler still works.
    with cache.bypassed("modules"):
        graph = parse_graph(_TINY_PROGRAM, "relu.mlir")
        model = compiler.compile(graph, toolchain=toolchain, device=device)
    (result,) = model.call_flat([np.array([-1, 0, 1, 2], np.float32)])
    if result.tolist() != [0, 0, 1, 2]:
        raise Error(f"the relu of [-1, 0, 1, 2] came out as {result.tolist()}")
    return "a small program compiles and gives the right result"
