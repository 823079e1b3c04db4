"""Runs a module with `iree-run-module`, in a process for each call."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from oneflow_iree.ir.types import Array, TensorType
from oneflow_iree.runtime.jobs import Job, Launcher, shared_files
from oneflow_iree.runtime.tool_flags import raw_name, thread_flag, write_module, write_weights
from oneflow_iree.support import process
from oneflow_iree.support.errors import ExecutionError


class RunModuleRuntime:
    def __init__(
        self,
        module: bytes,
        parameters: Mapping[str, Array],
        launcher: Launcher,
        threads: int | None = None,
        time_limit: float | None = None,
    ) -> None:
        self._launcher, self._seconds = launcher, time_limit or process.time_limit()
        self._flags = [thread_flag(threads)] if threads else []

        def fill(folder: Path) -> None:
            self._flags += write_module(folder, module) + write_weights(folder, parameters)

        self._files = shared_files(launcher, fill)

    def invoke(
        self, function: str, inputs: Sequence[Array], outputs: Sequence[TensorType]
    ) -> list[Array]:
        arrays = {f"input{index}.bin": array for index, array in enumerate(inputs)}
        results = {f"output{index}.bin": output for index, output in enumerate(outputs)}
        flags = [*self._flags, f"--function={function}"]
        flags += [f"--input={raw_name(array, name)}" for name, array in arrays.items()]
        flags += [f"--output=@{name}" for name in results]
        contents = {name: array.tobytes() for name, array in arrays.items()}
        job = Job("iree-run-module", flags, self._files, contents, [*results], self._seconds)
        reply = self._launcher.run(job)
        if (finished := reply.finished).failure:
            cause = finished.stderr.strip() or finished.stdout.strip()  # qemu uses the latter.
            error = ExecutionError(f"iree-run-module {finished.failure}: {cause}")
            error.kind = finished.abnormal_end or "run"
            raise error
        return [_read(reply.outputs.get(name, b""), name, x) for name, x in results.items()]

    def abandon(self) -> None:
        """Each process closes its own descriptors of the files."""


def _read(content: bytes, name: str, output: TensorType) -> Array:
    if len(content) != output.size * output.dtype.itemsize:
        raise ExecutionError(f"iree-run-module did not write a whole {output} to {name}")
    return np.frombuffer(content, output.dtype).reshape(output.shape).copy()
