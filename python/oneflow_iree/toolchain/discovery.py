"""Finds the programs of a toolchain, and asks them what they are."""

from __future__ import annotations

import functools
import importlib.util
import os
import re
import shlex
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from oneflow_iree.support import process
from oneflow_iree.support.errors import Error
from oneflow_iree.support.files import cache_root

_LINKER = "IREE_LLVM_EMBEDDED_LINKER_PATH"
_ALLOCATOR = "glibc.malloc.tcache_count=65535:glibc.malloc.hugetlb=1:glibc.malloc.top_pad=16777216"
"""The compiler builds its patterns anew for each dispatch. Keeping more freed blocks, in huge
pages, saves a seventh of its time on a module with many. Other C libraries ignore this."""
# A wheel's own binaries come first: its `bin/` holds stubs that import whichever IREE is installed.
_WHEEL_FOLDERS = ("iree/compiler/_mlir_libs", "iree/_runtime_libs")
_PROGRAM_FOLDERS = (
    *(
        f"{root}{folder}"
        for root in ("", "lib/python*/site-packages/")
        for folder in _WHEEL_FOLDERS
    ),
    "",
    "tools",
    "bin",
)


@dataclass(frozen=True)
class Toolchain:
    """A folder of IREE programs: installed wheels, an environment, or a build of IREE.

    `dataclasses.replace` gives the same toolchain with another time limit or cache.
    """

    folder: Path
    time_limit: float = field(default_factory=process.time_limit, compare=False)
    """The seconds that one run of one of its programs may take."""
    cache: Path = field(default_factory=cache_root, compare=False)
    """The folder for compiled modules, reproducers, and what is known about the toolchain."""
    is_threaded: bool = field(default=True, compare=False)
    """Whether its compiler may use every core. That is a waste where each has work already."""
    answers: dict[str, Any] = field(default_factory=dict, compare=False, repr=False)
    """What its programs have been asked so far. Copies share it."""

    def program(self, name: str) -> Path:
        for subfolder in _PROGRAM_FOLDERS:
            for path in sorted(self.folder.glob(str(Path(subfolder, name)))):
                if path.is_file():
                    return path
        raise Error(
            f"the toolchain {self.folder} has no {name}; name a build folder of IREE, or one "
            "that holds the packages iree-base-compiler and iree-base-runtime"
        )

    def run(
        self, name: str, *arguments: str, stdin: str = "", cwd: Path | None = None
    ) -> process.Finished:
        variables = self.compiler_variables if name == "iree-compile" else None
        return process.run([self.program(name), *arguments], stdin, cwd, variables, self.time_limit)

    @property
    def compiler_variables(self) -> dict[str, str]:
        """IREE pastes the paths of its linker and its temporary files into a shell's command."""
        tunables = os.environ.get("GLIBC_TUNABLES", _ALLOCATOR)
        return {"TMPDIR": ".", "GLIBC_TUNABLES": tunables, **self.linker_variables}

    @property
    def linker_variables(self) -> dict[str, str]:
        with suppress(Error):
            linker = str(self.program("iree-lld"))
            if shlex.quote(linker) != linker and not os.environ.get(_LINKER):
                return {_LINKER: shlex.quote(linker)}
        return {}

    @property
    def runs_in_process(self) -> bool:
        """Whether its runtime is the one that this Python imports."""
        return self.folder == installed_folder()

    @property
    def version(self) -> str:
        return self._reported(r"IREE compiler version (\d+(?:\.\d+)+)")

    @property
    def commit(self) -> str:
        return self._reported(r"IREE compiler version \S+ @ (\w+)")

    @property
    def llvm_version(self) -> str:
        return self._reported(r"LLVM version (\S+)")

    @property
    def features(self) -> set[str]:
        """Names for lit's conditions, such as "iree-3.14" and "llvm-24"."""
        names = (f"iree-{self.version}", f"llvm-{self.llvm_version}")
        found = (re.match(r"iree-\d+\.\d+|llvm-\d+", name) for name in names)
        return {match[0] for match in found if match}

    def has_flag(self, flag: str) -> bool:
        """Whether `iree-compile` knows it. A build from source has no version to go by."""
        if "--help" not in self.answers:
            usage = self.run("iree-compile", "--help").stdout
            self.answers["--help"] = frozenset(re.findall(r"^\s*(--[\w-]+)", usage, re.MULTILINE))
        return flag in self.answers["--help"]

    @property
    def version_text(self) -> str:
        if "--version" not in self.answers:
            finished = self.run("iree-compile", "--version")
            if finished.failure:
                command = f"{self.program('iree-compile')} --version"
                raise Error(f"`{command}` {finished.failure}\n{finished.stderr}".strip())
            self.answers["--version"] = finished.stdout
        return str(self.answers["--version"])

    def _reported(self, pattern: str) -> str:
        match = re.search(pattern, self.version_text)
        return match[1] if match else "unknown"


@functools.cache
def installed_folder() -> Path:
    spec = importlib.util.find_spec("iree.compiler")
    if spec is None or spec.origin is None:
        raise Error("IREE is not installed; install the package iree-base-compiler")
    return Path(spec.origin).parents[2].resolve()
