"""Wraps the toolchain under test in a folder whose compiler has one fault.

Usage: faulty_toolchain.py FOLDER none|crash|hang|reject|miscompile [PATTERN [REPLACEMENT]]

The fault strikes modules in which the regular expression PATTERN matches. `miscompile` compiles
the module with each match replaced. A run that resumes a compile is spared.
"""

import shlex
import sys
from pathlib import Path

from oneflow_iree.toolchain import find_toolchain

FAULTS = {
    "none": ":",
    "crash": "kill -SEGV $$",
    "hang": "exec sleep 3600",
    "reject": 'echo "error: failed to legalize operation" >&2; exit 1',
    "miscompile": 'sed -E "s#$pattern#$replacement#g" "$input" > "$changed"; shift; set -- "$changed" "$@"',
}

SCRIPT = """#!/bin/sh
pattern={pattern} replacement={replacement} input=$1
case "$*" in *--compile-from=*) input= ;; esac
changed=$(mktemp)
trap 'rm -f "$changed"' EXIT
if [ -f "$input" ] && {condition} && grep -Eq "$pattern" "$input"; then
    rm -f "$changed"
    {fault}
fi
{compiler} "$@"
"""


def faulty_toolchain(folder, fault, pattern="math.tanh", replacement="math.atan", only_with=None):
    """`only_with` is a flag of the compiler without which the fault stays hidden."""
    real, folder = find_toolchain(), Path(folder)
    folder.mkdir(parents=True, exist_ok=True)
    for name in ("iree-opt", "iree-run-module", "iree-benchmark-module"):
        (folder / name).unlink(missing_ok=True)
        (folder / name).symlink_to(real.program(name))
    condition = f'echo "$*" | grep -qF -- {shlex.quote(only_with)}' if only_with else "true"
    compiler = folder / "iree-compile"
    compiler.write_text(
        SCRIPT.format(
            pattern=shlex.quote(pattern),
            replacement=shlex.quote(replacement),
            condition=condition,
            fault=FAULTS[fault],
            compiler=shlex.quote(str(real.program("iree-compile"))),
        )
    )
    compiler.chmod(0o755)
    return folder


if __name__ == "__main__":
    faulty_toolchain(*sys.argv[1:])
