"""Times a compiled module with `iree-benchmark-module`, on its device.

So start-up and loading are left out, and two toolchains are timed in the same way.
"""

from __future__ import annotations

import json
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from oneflow_iree.ir.types import Array
from oneflow_iree.runtime.jobs import Connection, Job, SharedFile
from oneflow_iree.runtime.run_module import thread_flag, write_inputs, write_module, write_weights
from oneflow_iree.support.errors import ExecutionError

PROGRAM = "iree-benchmark-module"
_FLAGS = "flags.json"
_SECONDS_OF_UNIT = {"s": 1.0, "ms": 1e-3, "us": 1e-6, "ns": 1e-9}


def save_call(
    folder: Path, function: str, parameters: Mapping[str, Array], inputs: Sequence[Array]
) -> None:
    """`inputs` are just what the lowered function takes."""
    folder.mkdir(parents=True, exist_ok=True)
    flags = [f"--function={function}"]
    flags += write_weights(folder, parameters) + write_inputs(folder, inputs)
    (folder / _FLAGS).write_text(json.dumps(flags))


def benchmark_flags(module: bytes, call: Path, threads: int | None) -> list[str]:
    """With these, the program repeats the call saved in `call`, when run among its files."""
    flags = [*json.loads((call / _FLAGS).read_text()), *write_module(call, module)]
    return [*flags, "--benchmark_format=json", thread_flag(threads)]


def module_timer(
    module: bytes, call: Path, connection: Connection, threads: int | None = None
) -> Callable[[], float]:
    """A function that gives the mean seconds of the call saved in `call`, after a warm-up."""
    flags = benchmark_flags(module, call, threads)
    flags += ["--benchmark_min_warmup_time=0.05", "--benchmark_min_time=0.3s"]
    files = {path.name: SharedFile(path) for path in call.iterdir()}
    job = Job(PROGRAM, flags, files, seconds=connection.time_limit)

    def seconds() -> float:
        finished = connection.launcher.run(job).finished
        try:
            (run,) = json.loads(finished.stdout)["benchmarks"]
            return float(run["real_time"]) * _SECONDS_OF_UNIT[run["time_unit"]]
        except (KeyError, ValueError):
            failure = finished.failure or "gave no time"
            log = finished.stderr.strip()
            raise ExecutionError(f"{PROGRAM} {failure}: {log}") from None

    return seconds
