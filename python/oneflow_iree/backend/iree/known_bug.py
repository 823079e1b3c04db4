"""The record of a bug of IREE: what goes wrong, how to see it, and what we do about it."""

from __future__ import annotations

import errno
import os
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import KW_ONLY, astuple, dataclass
from typing import Any, Final, Literal

from oneflow_iree.backend.iree import cache
from oneflow_iree.backend.iree.options import Options, local_backend_flags
from oneflow_iree.support.errors import Error
from oneflow_iree.support.files import digest, scratch_folder
from oneflow_iree.toolchain import Toolchain
from oneflow_iree.toolchain.target import Target

SPIRV = ("vulkan", "metal")
GPUS = (*SPIRV, "cuda")

IN_RULE: Final = "in a rule"
"""The workaround is part of a lowering rule, which asks for it by the bug's name."""


@dataclass(frozen=True)
class KnownBug:
    name: str
    """`disable=[name]`, or `--disable NAME`, turns its workaround off."""
    description: str
    reproducer: str | Probe
    """A OneFlow lambda whose defaults are its inputs, which fails without the workaround.

    With a `Probe` in its place, only the toolchains that fail the probe get the workaround.
    """
    workaround: Rewrite | Flag | Edits | Literal["in a rule"]
    _: KW_ONLY
    releases: str = ""
    """Those on which it was seen, with spaces between them. Others may have it too."""
    devices: Sequence[str] = ("cpu", "vmvx", *GPUS)
    """The kinds of target that get the workaround."""
    hidden_by: Sequence[str] = ()
    """Kernels and other workarounds that would spare the reproducer, and so are off for it."""
    caveat: str = ""
    """Why the reproducer may pass on a toolchain that has the bug."""
    fails_to_compile: bool = False
    """Then it can be tried without its device."""

    def concerns(self, options: Options) -> bool:
        return self.name not in options.disabled and options.target.kind in self.devices

    def may_be_in(self, toolchain: Toolchain) -> bool:
        """The first time, a probe compiles a module. So ask only where the answer matters."""
        return not isinstance(self.reproducer, Probe) or self.reproducer.fails_on(toolchain)


@dataclass(frozen=True)
class Rewrite:
    """A change to each lowered function."""

    find: Callable[[Any], Iterable[Any]]
    """Takes an `analysis.Function`, and gives the values or ops that IREE would get wrong."""
    fix: Callable[[Any], None] | None = None
    """Changes one of those. By default a value gets a barrier, across which IREE fuses nothing."""


@dataclass(frozen=True)
class Flag:
    """A flag for `iree-compile`."""

    text: str
    when: Callable[[Options], bool] = lambda _: True


@dataclass(frozen=True)
class Edits:
    """Changes to IREE's IR after one of its phases, for what no flag can do."""

    phase: str
    for_target: Callable[[Target], Sequence[tuple[str, str]]]
    """Each is a pattern within one line, and its replacement. Python and `sed -E` both read it."""


@dataclass(frozen=True)
class Probe:
    """A linalg module that shows whether a toolchain has a bug. The answer is cached."""

    module: str
    sound: str
    """A regular expression that matches what a toolchain without the bug prints."""
    flags: tuple[str, ...] = ()
    inputs: tuple[str, ...] = ()
    """For the function `f`. Without them, it is the compiler's output that is judged."""

    @property
    def call_flags(self) -> list[str]:
        return ["--device=local-sync", "--function=f", *(f"--input={x}" for x in self.inputs)]

    def fails_on(self, toolchain: Toolchain) -> bool:
        if self.module not in toolchain.answers:
            toolchain.answers[self.module] = self._cached_answer(toolchain)
        return bool(toolchain.answers[self.module])

    def _cached_answer(self, toolchain: Toolchain) -> bool:
        def answer() -> bytes:
            return b"absent" if re.search(self.sound, self._output(toolchain)) else b"present"

        try:
            program = toolchain.program("iree-run-module") if self.inputs else None
            runtime = program and cache.content_hash(program, toolchain.cache)
            key = digest(astuple(self), cache.fingerprint(toolchain), runtime)
            return cache.cached(toolchain.cache, "faults", key, answer) == b"present"
        except (Error, OSError):
            return True  # A workaround is harmless where it is needless.

    def _output(self, toolchain: Toolchain) -> str:
        with scratch_folder() as scratch:
            flags = [*local_backend_flags(toolchain, "llvm-cpu"), "--iree-llvmcpu-target-cpu=host"]
            flags += [*self.flags, "-o", "module"]
            compiled = toolchain.run("iree-compile", "-", *flags, stdin=self.module, cwd=scratch)
            if compiled.abnormal_end or os.strerror(errno.ENOSPC) in compiled.stderr:
                raise Error(f"iree-compile {compiled.failure}")
            if compiled.failure:
                return ""
            if not self.inputs:
                return (scratch / "module").read_text(encoding="utf-8", errors="replace")
            ran = toolchain.run("iree-run-module", "--module=module", *self.call_flags, cwd=scratch)
            if ran.abnormal_end == "time-out":
                raise Error(f"iree-run-module {ran.failure}")
            return ran.stdout
