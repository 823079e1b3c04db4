"""Links .tools/bin/NAME to a program that is not a Python package. Usage: get_program.py NAME

It takes one that is on this machine, and otherwise installs one under .tools.
"""

from __future__ import annotations

import os
import shutil
import subprocess
import sys
from pathlib import Path

TOOLS = Path(__file__).resolve().parent.parent / ".tools"
CONDA_PACKAGES = {"FileCheck": "llvm-tools", "actionlint": "actionlint"}
GO_MODULES = {"actionlint": "github.com/rhysd/actionlint/cmd/actionlint@v1.7.7"}
ADVICE = {
    "FileCheck": "install LLVM's tools (on Debian, llvm-19-tools) or micromamba",
    "actionlint": "install it, micromamba or Go",
}


def find(name: str, prefix: Path) -> str | None:
    # Debian keeps each LLVM's programs off the path.
    llvms = sorted(Path("/usr/lib").glob("llvm-[1-9][0-9]/bin"), reverse=True)
    folders = [*os.get_exec_path(), prefix / "bin", prefix / "libexec" / "llvm", *llvms]
    return shutil.which(name, path=os.pathsep.join(map(str, folders)))


def install(name: str, prefix: Path) -> None:
    if shutil.which("micromamba"):
        create = ["micromamba", "create", "--quiet", "--yes", "--prefix", str(prefix)]
        subprocess.run([*create, "--channel", "conda-forge", CONDA_PACKAGES[name]], check=False)
    elif name in GO_MODULES and shutil.which("go"):
        variables = {**os.environ, "GOBIN": str(prefix / "bin")}
        subprocess.run(["go", "install", GO_MODULES[name]], env=variables, check=False)


def main(name: str) -> str | None:
    link, prefix = TOOLS / "bin" / name, TOOLS / name
    if link.exists():
        return None
    if not find(name, prefix):
        install(name, prefix)
    if not (program := find(name, prefix)):
        return f"error: {name} was not found; {ADVICE[name]}"
    link.parent.mkdir(parents=True, exist_ok=True)
    link.unlink(missing_ok=True)
    link.symlink_to(Path(program).absolute())
    return None


if __name__ == "__main__":
    sys.exit(main(sys.argv[1]) if sys.argv[1:] and sys.argv[1] in ADVICE else __doc__)
