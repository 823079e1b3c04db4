"""Runs a module with a toolchain's own `iree-run-module`, in a process for each call."""

from __future__ import annotations

import shutil
import tempfile
import weakref
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from oneflow_iree.errors import ExecutionError
from oneflow_iree.runtime.tool_flags import thread_flag, write_inputs, write_weights
from oneflow_iree.tensor_types import Array, TensorType
from oneflow_iree.toolchain import process


class RunModuleRuntime:
    def __init__(
        self,
        module: bytes,
        parameters: Mapping[str, Array],
        program: Path,
        threads: int | None = None,
    ) -> None:
        self._folder = Path(tempfile.mkdtemp(prefix="oneflow-iree-"))
        weakref.finalize(self, shutil.rmtree, self._folder, ignore_errors=True)
        (self._folder / "module.vmfb").write_bytes(module)
        # Each call runs in a folder below this one.
        self._command = [str(program), "--device=local-task", "--module=../module.vmfb"]
        self._command += write_weights(self._folder, parameters, prefix="../")
        self._command += [thread_flag(threads)] if threads else []

    def invoke(
        self, function: str, inputs: Sequence[Array], outputs: Sequence[TensorType]
    ) -> list[Array]:
        with tempfile.TemporaryDirectory(dir=self._folder) as scratch:
            command = [*self._command, f"--function={function}"]
            command += write_inputs(Path(scratch), inputs)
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
