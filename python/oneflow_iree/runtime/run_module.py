"""Runs a module with a toolchain's own `iree-run-module`, in a process for each call."""

from __future__ import annotations

import shutil
import tempfile
import weakref
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from oneflow_iree.errors import ExecutionError
from oneflow_iree.lowering import PARAMETER_SCOPE
from oneflow_iree.runtime.parameters import parameter_index
from oneflow_iree.tensor_types import Array, TensorType, element_type
from oneflow_iree.toolchain import process


class RunModuleRuntime:
    def __init__(self, module: bytes, parameters: Mapping[str, Array], program: Path) -> None:
        self._folder = Path(tempfile.mkdtemp(prefix="oneflow-iree-"))
        weakref.finalize(self, shutil.rmtree, self._folder, ignore_errors=True)
        (self._folder / "module.vmfb").write_bytes(module)
        # Each call runs in a folder below this one, so no flag holds a path that needs quoting.
        self._command = [str(program), "--device=local-task", "--module=../module.vmfb"]
        if parameters:
            parameter_index(parameters).create_archive_file(str(self._folder / "weights.irpa"))
            self._command.append(f"--parameters={PARAMETER_SCOPE}=../weights.irpa")

    def invoke(
        self, function: str, inputs: Sequence[Array], outputs: Sequence[TensorType]
    ) -> list[Array]:
        with tempfile.TemporaryDirectory(dir=self._folder) as scratch:
            command = [*self._command, f"--function={function}"]
            for index, array in enumerate(inputs):
                array.tofile(Path(scratch, f"input{index}.bin"))
                layout = "x".join([*map(str, array.shape), element_type(array.dtype).storage])
                command.append(f"--input={layout}=@input{index}.bin")
            files = [Path(scratch, f"output{index}.bin") for index in range(len(outputs))]
            command += [f"--output=@{file.name}" for file in files]
            finished = process.run(command, cwd=scratch)
            if finished.failure:
                log = finished.stderr.strip()
                error = ExecutionError(f"iree-run-module {finished.failure}: {log}")
                error.kind = finished.abnormal_end or "run"
                raise error
            return [_read(file, output) for file, output in zip(files, outputs, strict=True)]


def _read(file: Path, output: TensorType) -> Array:
    if not file.is_file() or file.stat().st_size != output.size * output.dtype.itemsize:
        raise ExecutionError(f"iree-run-module did not write a whole {output} to {file.name}")
    return np.fromfile(file, output.dtype).reshape(output.shape)
