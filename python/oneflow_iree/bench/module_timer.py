"""Times a compiled module with its toolchain's own `iree-benchmark-module`.

So start-up and loading are left out, and two toolchains are timed in the same way.
"""

from __future__ import annotations

import json
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from oneflow_iree.errors import ExecutionError
from oneflow_iree.files import PathName
from oneflow_iree.runtime.tool_flags import thread_flag, write_inputs, write_weights
from oneflow_iree.tensor_types import Array
from oneflow_iree.toolchain import Toolchain, process

_FLAGS = "flags.json"
_SECONDS_OF_UNIT = {"s": 1.0, "ms": 1e-3, "us": 1e-6, "ns": 1e-9}


def save_call(
    folder: Path, function: str, parameters: Mapping[str, Array], inputs: Sequence[Array]
) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    flags = [f"--function={function}"]
    flags += write_weights(folder, parameters) + write_inputs(folder, inputs)
    (folder / _FLAGS).write_text(json.dumps(flags))


def benchmark_command(
    module: bytes, call: Path, toolchain: Toolchain, threads: int | None
) -> list[PathName]:
    """Repeats the call that is saved in `call`, when it is run in that folder."""
    (call / "module.vmfb").write_bytes(module)
    command = [toolchain.program("iree-benchmark-module"), *json.loads((call / _FLAGS).read_text())]
    command += ["--device=local-task", "--module=module.vmfb", "--benchmark_format=json"]
    return [*command, thread_flag(threads)]


def module_timer(
    module: bytes, call: Path, toolchain: Toolchain, threads: int | None = None
) -> Callable[[], float]:
    """A function that gives the mean seconds of the call saved in `call`, after a warm-up."""
    command = benchmark_command(module, call, toolchain, threads)
    command += ["--benchmark_min_warmup_time=0.05", "--benchmark_min_time=0.3s"]

    def seconds() -> float:
        finished = process.run(command, cwd=call)
        try:
            (run,) = json.loads(finished.stdout)["benchmarks"]
            return float(run["real_time"]) * _SECONDS_OF_UNIT[run["time_unit"]]
        except (KeyError, ValueError):
            failure = finished.failure or "gave no time"
            log = finished.stderr.strip()
            raise ExecutionError(f"iree-benchmark-module {failure}: {log}") from None

    return seconds
