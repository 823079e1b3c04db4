"""Finds the programs of a toolchain, and asks them what they are."""

from __future__ import annotations

import functools
import importlib.util
import os
import re
import shlex
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from oneflow_iree.support import process
from oneflow_iree.support.errors import Error
from oneflow_iree.toolchain.capabilities import Capabilities, probe

_LINKER = "IREE_LLVM_EMBEDDED_LINKER_PATH"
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
    """A folder of IREE programs: installed wheels, an environment, or a build of IREE."""

    folder: Path

    def program(self, name: str) -> Path:
        for subfolder in _PROGRAM_FOLDERS:
            for path in sorted(self.folder.glob(str(Path(subfolder, name)))):
                if path.is_file():
                    return path
        raise Error(
            f"the toolchain {self.folder} has no {name}; name a build folder of IREE, or one "
            "that holds the packages iree-base-compiler and iree-base-runtime"
        )

    @property
    def compiler_variables(self) -> dict[str, str]:
        """IREE pastes the paths of its linker and its temporary files into a shell's command."""
        return {"TMPDIR": ".", **self.linker_variables}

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

    @functools.cached_property
    def capabilities(self) -> Capabilities:
        return probe(self)

    @functools.cached_property
    def version_text(self) -> str:
        compiler = self.program("iree-compile")
        finished = process.run([compiler, "--version"])
        if finished.failure:
            raise Error(f"`{compiler} --version` {finished.failure}\n{finished.stderr}".strip())
        return finished.stdout

    def _reported(self, pattern: str) -> str:
        match = re.search(pattern, self.version_text)
        return match[1] if match else "unknown"


@functools.cache
def installed_folder() -> Path:
    spec = importlib.util.find_spec("iree.compiler")
    if spec is None or spec.origin is None:
        raise Error("IREE is not installed; install the package iree-base-compiler")
    return Path(spec.origin).parents[2].resolve()
