"""Runs `iree-compile`: for a module, through the cache, or for its IR on the way down."""

from __future__ import annotations

import errno
import os
import re
import shlex
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from oneflow_iree.backend.iree import cache, compiler_bugs
from oneflow_iree.backend.iree.known_bug import Edits, Flag
from oneflow_iree.backend.iree.options import (
    Options,
    require_known_processor,
    target_flags,
    with_named_cpu,
)
from oneflow_iree.support import process, progress
from oneflow_iree.support.errors import CompilerError, Error, FailureKind, Source
from oneflow_iree.support.files import digest, scratch_folder
from oneflow_iree.toolchain import Toolchain

PHASES = (
    *(
        "input",
        "abi",
        "preprocessing",
        "global-optimization",
        "dispatch-creation",
        "flow",
        "stream",
    ),
    *("executable-sources", "executable-configurations", "executable-targets", "hal", "vm", "end"),
)
"""Those of `iree-compile`, in order. LLVM's code generator runs in "hal"."""

_FOLDER_OF_LOCATION = re.compile(r'"[^"\n]*/(?=[^"/\n]*":\d+:\d)')
_FUNCTION = re.compile(r"^( *)\w+\.func public @(\w+)\(.*?^\1\}", re.MULTILINE | re.DOTALL)
_INPUT, _MENDED, _OUTPUT = "input.mlir", "mended.mlir", "module.vmfb"
_DIAGNOSTIC = re.compile(r"^(.+?):(\d+):\d+: error: (.*)", re.MULTILINE)
_OWNER_OF_DISPATCH = re.compile(r'[@"]_?(\w+?)_dispatch_\d')
_LONGEST_CAUSE = 300


def compiler_flags(options: Options) -> list[str]:
    return [
        *target_flags(options.toolchain, options.target),
        # Else it loads the dialects of PyTorch, TOSA and StableHLO, which slow down many passes.
        "--iree-input-type=none",
        "--iree-input-demote-f64-to-f32=false",
        # O2 would strip the assertions, and with them our checks of indices and divisors.
        "--iree-opt-strip-assertions=false",
        # Constants are folded before lowering; IREE's folding would compile a second module.
        "--iree-opt-const-eval=false",
        *(["--iree-llvmcpu-debug-symbols=false"] if options.target.is_native_cpu else []),
        f"--iree-opt-data-tiling={str(options.is_tuned).lower()}",
        *(["--iree-opt-level=O2"] if options.is_o2 else []),
        *_of_plain_paths(options),
        *_workaround_flags(options),
        *options.target.flags,
    ]


def _of_plain_paths(options: Options) -> list[str]:
    """They test the code generator. Keeping command buffers would take a quarter of the compile."""
    flag = compiler_bugs.RECORDED_ANEW
    is_wanted = options.named_ops and flag not in _workaround_flags(options)
    return [flag] if is_wanted and options.toolchain.has_flag(flag.partition("=")[0]) else []


def _workaround_flags(options: Options) -> Iterator[str]:
    for bug in compiler_bugs.BUGS:
        flag = bug.workaround
        if isinstance(flag, Flag) and bug.concerns(options) and flag.when(options):
            name, _, value = flag.text.partition("=")
            # A toolchain that lacks a feature has no flag to turn it off.
            is_known = value != "false" or options.toolchain.has_flag(name)
            if is_known and bug.may_be_in(options.toolchain):
                yield flag.text


@dataclass(frozen=True)
class Mend:
    """A compile stops after this phase, and resumes from the edited text."""

    phase: str
    edits: Sequence[tuple[str, str]]

    @property
    def stop_flags(self) -> list[str]:
        return [f"--compile-to={self.phase}", "--mlir-print-debuginfo"]

    @property
    def resume_flag(self) -> str:
        return f"--compile-from={self.phase}"

    @property
    def sed_script(self) -> str:
        return ";".join(f"s/{old}/{new}/g" for old, new in self.edits)

    def apply(self, text: str) -> str:
        for old, new in self.edits:
            text = re.sub(old, new, text, flags=re.MULTILINE)
        return text


def mends_for(options: Options) -> list[Mend]:
    phases: dict[str, list[tuple[str, str]]] = {}
    for bug in compiler_bugs.BUGS:
        edits = bug.workaround
        if isinstance(edits, Edits) and bug.concerns(options) and bug.may_be_in(options.toolchain):
            phases.setdefault(edits.phase, []).extend(edits.for_target(options.target))
    return [Mend(*item) for item in phases.items()]


def source_digest(linalg: str, options: Options) -> str:
    """Stands for the IR, and for what keeps IREE from making wrong code of it."""
    scripts = [mend.sed_script for mend in mends_for(options)]
    scripts += [compiler_bugs.RECORDED_ANEW] * (options.target.kind == "vulkan")
    return digest(linalg, compiler_bugs.IN_ORDER, scripts, *sorted(options.disabled))


def compile_module(linalg: str, options: Options, phases: Path | None = None) -> bytes:
    """The folder `phases` gets the IR after each phase; up to "stream" if the module is cached."""
    toolchain, flags = options.toolchain, compiler_flags(options)
    source = source_digest(linalg, options)
    key = digest(source, flags, options.target.features, cache.fingerprint(toolchain))
    dump = [f"--dump-compilation-phases-to={phases}"] if phases else []
    is_cached = True

    def produce() -> bytes:
        nonlocal is_cached
        is_cached = False
        return _run_compiler(linalg, options, dump, key)

    module = cache.cached(toolchain.cache, "modules", key, produce)
    if phases and is_cached:
        with invoke_compiler(linalg, options, *dump, "--compile-to=stream"):
            pass
    return module


@dataclass(frozen=True)
class Invocation:
    input: str
    input_name: str
    command: list[str]
    finished: process.Finished
    output: Path | None
    """None if the compiler failed, or wrote nothing."""

    @property
    def failure(self) -> str:
        return f"iree-compile {self.finished.failure or 'wrote no module'}"


@contextmanager
def invoke_compiler(linalg: str, options: Options, *more_flags: str) -> Iterator[Invocation]:
    """The output, and whatever the flags dump beside it, last as long as the `with` block.

    A whole compile takes a further run for each mend. This gives the one that failed, or the last.
    """
    toolchain, flags = options.toolchain, [*compiler_flags(options), *more_flags]
    is_whole = not any(flag.startswith("--compile-to=") for flag in flags)
    text, name, resume = linalg, _INPUT, list[str]()
    for mend in mends_for(options) if is_whole else []:
        with _invoked(text, name, toolchain, [*flags, *resume, *mend.stop_flags]) as run:
            if not run.output:
                yield run
                return
            text = mend.apply(run.output.read_text(encoding="utf-8", errors="replace"))
        name, resume = _MENDED, [mend.resume_flag]
    with _invoked(text, name, toolchain, [*flags, *resume]) as run:
        yield run


def compile_with_handover(linalg: str, first: Options, phase: str, then: Options) -> bytes | None:
    """One toolchain compiles up to the end of `phase`, and another does the rest."""
    early = PHASES[: PHASES.index(phase) + 1]
    mends = {x.phase: (first, x) for x in mends_for(first) if x.phase in early}
    mends.setdefault(phase, (first, Mend(phase, ())))
    mends |= {x.phase: (then, x) for x in mends_for(then) if x.phase not in early}
    mends.setdefault("end", (then, Mend("end", ())))
    text, name, resume = linalg, _INPUT, list[str]()
    for options, mend in mends.values():
        flags = [*compiler_flags(options), *resume, *mend.stop_flags * (mend.phase != "end")]
        with _invoked(text, name, options.toolchain, flags) as run:
            if not run.output or mend.phase == "end":
                return run.output.read_bytes() if run.output else None
            text = mend.apply(run.output.read_text(encoding="utf-8", errors="replace"))
        name, resume = _MENDED, [mend.resume_flag]
    raise AssertionError("the last phase returns")


def without_folders(text: str) -> str:
    """IR for other people, to whom the folders of this machine mean nothing."""
    return _FOLDER_OF_LOCATION.sub('"', text)


@contextmanager
def _invoked(
    text: str, name: str, toolchain: Toolchain, flags: Sequence[str]
) -> Iterator[Invocation]:
    command = [str(toolchain.program("iree-compile")), name, *flags, "-o", _OUTPUT]
    with scratch_folder() as scratch:
        Path(scratch, name).write_text(text, encoding="utf-8")
        threads = ["--mlir-disable-threading"] * (not toolchain.is_threaded)
        finished = toolchain.run("iree-compile", *command[1:], *threads, cwd=scratch)
        output = Path(scratch, _OUTPUT)
        is_written = not finished.failure and output.is_file() and output.stat().st_size > 0
        yield Invocation(text, name, command, finished, output if is_written else None)


def _run_compiler(linalg: str, options: Options, dump: list[str], key: str) -> bytes:
    toolchain = options.toolchain
    require_known_processor(toolchain, options.target)
    step = f"Compiling with IREE {toolchain.version} (LLVM {toolchain.llvm_version})"
    with progress.step(step), invoke_compiler(linalg, options, *dump) as run:
        if run.output:
            return run.output.read_bytes()
        finished = run.finished
        cause, source = _first_cause(finished.stderr)
        flags = (flag for flag in run.command[1:] if flag not in dump)
        cpu = f"target-cpu={with_named_cpu(options).target.cpu}"
        command = ["iree-compile", *(flag.replace("target-cpu=host", cpu) for flag in flags)]
        folder = toolchain.cache / "reproducers" / key[:16]
        reproducer = _write_reproducer(folder, run, command, toolchain)
        error = CompilerError(f"{run.failure}{cause}\nreproducer: {reproducer}", source)
        error.kind = finished.abnormal_end or _kind_of_rejection(linalg, toolchain)
        error.function = _function_at_fault(finished.stderr)
        raise error


def _kind_of_rejection(linalg: str, toolchain: Toolchain) -> FailureKind:
    with suppress(Error):  # A toolchain without `iree-opt` cannot tell.
        if toolchain.run("iree-opt", "-o", os.devnull, stdin=linalg).failure:
            return "parse"
    return "compile"


def _first_cause(log: str) -> tuple[str, Source | None]:
    """The compiler's first complaint. Our IR's locations make it point at the user's line."""
    if (full := os.strerror(errno.ENOSPC)) in log:
        return f": {full}, in {tempfile.gettempdir()}", None
    if match := _DIAGNOSTIC.search(log):
        is_users = match[1] not in (_INPUT, _MENDED, "<unknown>")
        source = Source(match[1], int(match[2])) if is_users else None
        return f": {match[3][:_LONGEST_CAUSE]}", source
    first_line = log.strip().partition("\n")[0]
    return f": {first_line[:_LONGEST_CAUSE]}" if first_line else "", None


def _function_at_fault(log: str) -> str | None:
    match = _OWNER_OF_DISPATCH.search(log)
    return match[1] if match else None


def _write_reproducer(
    folder: Path, run: Invocation, command: list[str], toolchain: Toolchain
) -> Path:
    script = (
        "#!/bin/sh",
        f"# It takes iree-compile from the PATH. Seen with IREE {toolchain.version}.",
        f'cd "$(dirname "$0")" && exec {shlex.join(command)}\n',
    )
    files = {
        run.input_name: without_folders(run.input),
        "compiler.log": re.sub(r"(?<![\w.-])/(?:[^\s/:]+/)+", "", run.finished.stderr),
        "reproduce.sh": "\n".join(script),
    }
    try:
        folder.mkdir(parents=True, exist_ok=True)
        is_in_cache = True
    except OSError:
        is_in_cache = False
        folder = Path(tempfile.mkdtemp(prefix="oneflow-iree-reproducer-"))
    try:
        for name, content in files.items():
            (folder / name).write_text(content, encoding="utf-8")
        (folder / "reproduce.sh").chmod(0o755)
    except OSError as error:
        raise Error(f"iree-compile failed, and so did writing a reproducer: {error}") from error
    if is_in_cache:
        cache.make_room_for(folder)
    return folder / "reproduce.sh"


def count_dispatches(phases: Path) -> dict[str, int]:
    """For each function the dispatches of one call, from the folder that a compile has filled.

    Packing weights at load is not counted.
    """
    stream = "".join(x.read_text(errors="replace") for x in phases.glob("*.stream.mlir"))
    functions = _FUNCTION.finditer(stream)
    return {match[2]: match[0].count("stream.cmd.dispatch ") for match in functions}


@dataclass(frozen=True)
class Inspection:
    """Looks inside the compiler. No method uses the cache, and each gives None if it fails."""

    linalg: str
    options: Options

    def timed_module(self) -> tuple[bytes, float] | None:
        """The compiled module, and the seconds that it took."""
        start = time.perf_counter()
        with invoke_compiler(self.linalg, self.options) as run:
            return (run.output.read_bytes(), time.perf_counter() - start) if run.output else None

    def ir_after(self, phase: str) -> str | None:
        with invoke_compiler(self.linalg, self.options, f"--compile-to={phase}") as run:
            return run.output.read_text(encoding="utf-8", errors="replace") if run.output else None

    def optimized_llvm_ir(self) -> str | None:
        dump = "--iree-hal-dump-executable-intermediates-to=."
        with invoke_compiler(self.linalg, self.options, dump) as run:
            files = sorted(run.output.parent.glob("*.optimized.ll")) if run.output else []
            return "".join(file.read_text(errors="replace") for file in files) if files else None
