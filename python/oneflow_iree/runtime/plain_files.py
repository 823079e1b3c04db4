"""A folder that IREE's stock `iree-run-module` runs, with nothing of ours."""

from __future__ import annotations

import re
import shlex
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from oneflow_iree.ir.types import Array, TensorType
from oneflow_iree.runtime.tool_flags import write_inputs, write_module, write_weights
from oneflow_iree.support.errors import Error
from oneflow_iree.support.files import atomic_folder, check_writable_folder, read_bytes

SCRIPT = "run.sh"
_KIND_IN_NPY = 22
_HEADING = "#!/bin/sh\n# Written by oneflow-iree export."
_OWN_FILES = re.compile(r"module\.vmfb|weights\.irpa|run\.sh|input\d+\.bin|output\d+\.npy")


@dataclass(frozen=True)
class PlainModel:
    module: bytes
    parameters: Mapping[str, Array]
    function: str
    driver: str
    outputs: Sequence[TensorType]

    def write(self, folder: Path, inputs: Sequence[Array], remarks: Sequence[str]) -> list[str]:
        """Returns the command, which runs the module on `inputs` when it is run in `folder`."""
        check_folder(folder)
        with atomic_folder(folder) as staging:
            command = ["iree-run-module", f"--device={self.driver}"]
            command += write_module(staging, self.module) + write_weights(staging, self.parameters)
            command += [f"--function={self.function}", *write_inputs(staging, inputs)]
            passed = (i for i, output in enumerate(self.outputs) if not output.is_empty)
            command += [f"--output=@output{index}.npy" for index in passed]
            lines = [_HEADING, *(f"# {line}" for x in remarks for line in x.splitlines())]
            lines += ['cd "$(dirname "$0")" || exit', " \\\n  ".join(map(shlex.quote, command))]
            if corrections := list(_dtype_corrections(self.outputs)):
                lines[-1] += " || exit"
                lines += ["# IREE labels every byte as int8.", *corrections]
            (staging / SCRIPT).write_text("\n".join(lines) + "\n", encoding="utf-8")
            (staging / SCRIPT).chmod(0o755)
        return command


def _dtype_corrections(outputs: Sequence[TensorType]) -> Iterator[str]:
    for index, output in enumerate(outputs):
        if output.dtype.kind in "ub" and not output.is_empty:
            place = f"of=output{index}.npy bs=1 seek={_KIND_IN_NPY}"
            yield f"printf {output.dtype.kind} | dd {place} conv=notrunc 2>/dev/null"


def check_folder(folder: Path) -> None:
    """It will be replaced, so it must be new, empty or an earlier export."""
    check_writable_folder(folder, "the export")
    if not folder.is_dir():
        return
    if folder.samefile("."):
        raise Error(f"cannot replace the current folder; name a new one, such as {folder / 'out'}")
    script = folder / SCRIPT
    is_ours = script.is_file() and read_bytes(script).startswith(_HEADING.encode())
    for path in sorted(folder.iterdir()):
        if not (is_ours and _OWN_FILES.fullmatch(path.name) and path.is_file()):
            raise Error(f"{folder} would be replaced, and holds {path.name}; name another folder")
