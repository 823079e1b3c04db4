"""Runs a module with IREE's stock `iree-run-module`: for each call, or from an exported folder.

The flags name files without their folder, so that none holds a path that needs quoting.
"""

from __future__ import annotations

import io
import re
import shlex
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from oneflow_iree.ir.graph import PARAMETER_SCOPE
from oneflow_iree.ir.types import Array, TensorType, element_type
from oneflow_iree.runtime.jobs import Connection, Job, shared_files
from oneflow_iree.runtime.state import Held, on_host
from oneflow_iree.runtime.weights import parameter_index
from oneflow_iree.support.errors import Error, ExecutionError
from oneflow_iree.support.files import atomic_folder, check_writable_folder, read_bytes

SCRIPT = "run.sh"
_KIND_IN_NPY = 22
_HEADING = "#!/bin/sh\n# Written by oneflow-iree export."
_OWN_FILES = re.compile(r"module\.vmfb|weights\.irpa|run\.sh|input\d+\.bin|output\d+\.npy")

_MODULE, _WEIGHTS = "module.vmfb", "weights.irpa"


class RunModuleRuntime:
    """Each call is a process on the device."""

    def __init__(
        self,
        module: bytes,
        parameters: Mapping[str, Array],
        connection: Connection,
        threads: int | None,
    ) -> None:
        self._launcher = connection.launcher
        self._seconds = connection.time_limit
        self._flags = [thread_flag(threads)] if threads else []

        def fill(folder: Path) -> None:
            self._flags += write_module(folder, module) + write_weights(folder, parameters)

        self._files = shared_files(self._launcher, fill)

    def invoke(
        self,
        function: str,
        inputs: Sequence[Held],
        outputs: Sequence[TensorType],
        only_read: Collection[int] = (),
        kept: int = 0,
    ) -> list[Held]:
        arrays = {f"input{index}.bin": on_host(x) for index, x in enumerate(inputs)}
        results = {
            f"output{index}.{'bin' if x.is_static else 'npy'}": x for index, x in enumerate(outputs)
        }
        flags = [*self._flags, f"--function={function}"]
        flags += [f"--input={_raw_name(array, name)}" for name, array in arrays.items()]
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

    def hold(self, value: Held) -> Held:
        """No process outlives its call, so state travels with each."""
        return on_host(value)

    def lend(self, memory: Array) -> Held:
        return memory

    def abandon(self) -> None:
        """Each process closes its own descriptors of the files."""


def _read(content: bytes, name: str, output: TensorType) -> Array:
    try:
        if not output.is_static:  # IREE's dtypes have no sign.
            return np.asarray(np.load(io.BytesIO(content)).view(output.dtype))
        return np.frombuffer(content, output.dtype).reshape(output.shape).copy()
    except (ValueError, EOFError):
        raise ExecutionError(f"iree-run-module did not write a whole {output} to {name}") from None


@dataclass(frozen=True)
class PlainModel:
    """What `export` writes: a folder that runs with nothing of ours."""

    module: bytes
    parameters: Mapping[str, Array]
    function: str
    driver: str
    inputs: Sequence[TensorType]
    outputs: Sequence[TensorType]

    def write(self, folder: Path, inputs: Sequence[Array], remarks: Sequence[str]) -> list[str]:
        """Returns the command, which runs the module on `inputs` when it is run in `folder`."""
        check_folder(folder)
        with atomic_folder(folder) as staging:
            command = ["iree-run-module", f"--device={self.driver}"]
            command += write_module(staging, self.module) + write_weights(staging, self.parameters)
            given = [x for x, kind in zip(inputs, self.inputs, strict=True) if not kind.is_empty]
            command += [f"--function={self.function}", *write_inputs(staging, given)]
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


def thread_flag(threads: int | None) -> str:
    """None leaves it to IREE, which pins a thread to each physical core of one NUMA node.

    A count pins none: IREE would give each of several processes the same first cores.
    """
    return f"--task_topology_group_count={threads or 0}"


def write_module(folder: Path, module: bytes) -> list[str]:
    (folder / _MODULE).write_bytes(module)
    return [f"--module={_MODULE}"]


def write_weights(folder: Path, parameters: Mapping[str, Array]) -> list[str]:
    if not parameters:
        return []
    try:
        parameter_index(parameters).create_archive_file(str(folder / _WEIGHTS))
    except TypeError:
        raise Error(f"IREE cannot write to {folder}, whose path is not UTF-8") from None
    except RuntimeError as error:
        raise Error(f"cannot write the weights in {folder}; is its disk full? ({error})") from error
    return [f"--parameters={PARAMETER_SCOPE}={_WEIGHTS}"]


def write_inputs(folder: Path, inputs: Sequence[Array]) -> list[str]:
    return [f"--input={write_raw(folder / f'input{i}.bin', x)}" for i, x in enumerate(inputs)]


def npy_content(array: Array) -> bytes:
    """Given a file, NumPy would say nothing if its last block did not fit on the disk."""
    content = io.BytesIO()
    np.save(content, np.asarray(array, order="C"), allow_pickle=False)
    return content.getvalue()


def write_raw(file: Path, array: Array) -> str:
    file.write_bytes(array.tobytes())
    return _raw_name(array, file.name)


def _raw_name(array: Array, file_name: str) -> str:
    """How a flag names the array whose bytes are in a file: `2x3xf32=@file`."""
    layout = "x".join([*map(str, array.shape), element_type(array.dtype).storage])
    return f"{layout}=@{file_name}"
