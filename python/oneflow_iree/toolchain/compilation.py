"""Turns linalg into a compiled module, through the cache."""

from __future__ import annotations

import errno
import os
import re
import shlex
import tempfile
from contextlib import suppress
from pathlib import Path

from oneflow_iree.support import process, progress
from oneflow_iree.support.errors import CompilerError, Error, FailureKind, Source
from oneflow_iree.support.files import cache_root
from oneflow_iree.toolchain import cache, cache_limit, faults
from oneflow_iree.toolchain.capabilities import Capabilities
from oneflow_iree.toolchain.discovery import Toolchain
from oneflow_iree.toolchain.fingerprint import fingerprint
from oneflow_iree.toolchain.invocation import INPUT, MENDED, Invocation, invoke_compiler
from oneflow_iree.toolchain.mends import mends_for
from oneflow_iree.toolchain.processors import require_known_processor
from oneflow_iree.toolchain.target import Target
from oneflow_iree.toolchain.target_flags import target_flags

_DIAGNOSTIC = re.compile(r"^(.+?):(\d+):\d+: error: (.*)", re.MULTILINE)
_LONGEST_CAUSE = 300

# IREE compares an update's range of memory only with that of the next op. So after two updates of
# adjacent parts, a slice of the first part races with its update. This setting does no more than
# run commands in order.
_IN_ORDER = "--iree-stream-partitioning-favor=debug"


def compiler_flags(capabilities: Capabilities, target: Target, *, optimize: bool) -> list[str]:
    # Data tiling and the aggressive fusion of O2 are made for a CPU.
    is_tuned = optimize and target.is_native_cpu
    flags = [
        *target_flags(capabilities, target),
        "--iree-input-demote-f64-to-f32=false",
        # O2 would strip the assertions, and with them our checks of indices and divisors.
        "--iree-opt-strip-assertions=false",
        # Constants are folded before lowering; IREE's folding would compile a second module.
        "--iree-opt-const-eval=false",
        _IN_ORDER,
        f"--iree-opt-data-tiling={str(is_tuned).lower()}",
    ]
    is_o2 = is_tuned and "--iree-opt-level" in capabilities.flags
    if is_o2:
        flags.append("--iree-opt-level=O2")
    if optimize and "--iree-dispatch-creation-fuse-multi-use" in capabilities.flags:
        # IREE cannot compile a softmax whose dispatch also gives the softmax's input as a result.
        flags.append("--iree-dispatch-creation-fuse-multi-use=false")
    if is_o2 and capabilities.has_fault(faults.MULTI_USE_FUSION):
        flags += _turned_off("--iree-dispatch-creation-enable-aggressive-fusion", capabilities)
    if capabilities.has_fault(faults.TRANSPOSE_PAST_SLICE):
        flags += _turned_off("--iree-global-opt-propagate-transposes", capabilities)
    return [*flags, *target.flags]


def _turned_off(flag: str, capabilities: Capabilities) -> list[str]:
    return [f"{flag}=false"] if flag in capabilities.flags else []


def source_digest(linalg: str, target: Target) -> str:
    """Stands for the IR, and for what keeps IREE from making wrong code of it."""
    return cache.digest(linalg, _IN_ORDER, [mend.sed_script for mend in mends_for(target)])


def compile_module(
    linalg: str,
    toolchain: Toolchain,
    target: Target,
    *,
    optimize: bool,
    phases: Path | None = None,
) -> bytes:
    """The folder `phases` gets the IR after each of IREE's phases, unless the module is cached."""
    flags = compiler_flags(toolchain.capabilities, target, optimize=optimize)
    key = cache.digest(
        source_digest(linalg, target), flags, target.features, fingerprint(toolchain)
    )
    dump = [f"--dump-compilation-phases-to={phases}"] if phases else []
    return cache.cached(
        "modules", key, lambda: _run_compiler(linalg, toolchain, target, flags, dump, key)
    )


def _run_compiler(
    linalg: str, toolchain: Toolchain, target: Target, flags: list[str], dump: list[str], key: str
) -> bytes:
    require_known_processor(toolchain, target)
    step = f"Compiling with IREE {toolchain.version} (LLVM {toolchain.llvm_version})"
    with progress.step(step), invoke_compiler(linalg, toolchain, target, flags + dump) as run:
        if run.output:
            return run.output.read_bytes()
        finished = run.finished
        cause, source = _first_cause(finished.stderr)
        settings = (f"{name}={value}" for name, value in toolchain.compiler_variables.items())
        command = ["env", *settings, *(word for word in run.command if word not in dump)]
        reproducer = _write_reproducer(key, run, command)
        error = CompilerError(f"{run.failure}{cause}\nreproducer: {reproducer}", source)
        error.kind = finished.abnormal_end or _kind_of_rejection(linalg, toolchain)
        raise error


def _kind_of_rejection(linalg: str, toolchain: Toolchain) -> FailureKind:
    with suppress(Error):  # A toolchain without `iree-opt` cannot tell.
        if process.run([toolchain.program("iree-opt"), "-o", os.devnull], linalg).failure:
            return "parse"
    return "compile"


def _first_cause(log: str) -> tuple[str, Source | None]:
    """The compiler's first complaint. Our IR's locations make it point at the user's line."""
    if (full := os.strerror(errno.ENOSPC)) in log:
        return f": {full}, in {tempfile.gettempdir()}", None
    if match := _DIAGNOSTIC.search(log):
        is_users = match[1] not in (INPUT, MENDED, "<unknown>")
        source = Source(match[1], int(match[2])) if is_users else None
        return f": {match[3][:_LONGEST_CAUSE]}", source
    first_line = log.strip().partition("\n")[0]
    return f": {first_line[:_LONGEST_CAUSE]}" if first_line else "", None


def _write_reproducer(key: str, run: Invocation, command: list[str]) -> Path:
    files = {
        run.input_name: run.input,
        "compiler.log": run.finished.stderr,
        "reproduce.sh": f'#!/bin/sh\ncd "$(dirname "$0")" && exec {shlex.join(command)}\n',
    }
    folder = cache_root() / "reproducers" / key[:16]
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError:
        folder = Path(tempfile.mkdtemp(prefix="oneflow-iree-reproducer-"))
    try:
        for name, content in files.items():
            (folder / name).write_text(content, encoding="utf-8")
        (folder / "reproduce.sh").chmod(0o755)
    except OSError as error:
        raise Error(f"iree-compile failed, and so did writing a reproducer: {error}") from error
    cache_limit.make_room_for(folder)
    return folder / "reproduce.sh"
