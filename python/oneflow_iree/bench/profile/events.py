"""Repeats a call under IREE's own profiler, and reads when each dispatch ran.

The profiler writes its events only from IREE's programs, so the call runs in a process of its own.
"""

from __future__ import annotations

import json
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

from oneflow_iree.bench.module_timer import PROGRAM, benchmark_flags, save_call
from oneflow_iree.compiler.specialization import Specialization
from oneflow_iree.ir.types import Array
from oneflow_iree.support import process
from oneflow_iree.support.errors import Error, ExecutionError
from oneflow_iree.support.files import PathName, scratch_folder
from oneflow_iree.toolchain import Toolchain

_BUNDLE = "call.ireeprof"
WARM_UP_CALLS = 2


@dataclass(frozen=True)
class Event:
    kernel: str
    start: float
    end: float
    """Seconds after the call's first dispatch began."""


def profiler_of(toolchain: Toolchain) -> Path:
    try:
        return toolchain.program("iree-profile")
    except Error:
        raise Error(
            f"IREE {toolchain.version} has no iree-profile, so it cannot time its dispatches; "
            "profile with the default toolchain"
        ) from None


@contextmanager
def recorder(
    variant: Specialization, parameters: Mapping[str, Array], inputs: Sequence[Array]
) -> Iterator[Callable[[int], list[list[Event]]]]:
    """A function that makes some calls, and gives the dispatches of each in the program's order."""
    toolchain = variant.config.toolchain
    export: list[PathName] = [profiler_of(toolchain), "export", "--format=ireeperf-jsonl", _BUNDLE]
    with scratch_folder() as folder:
        save_call(folder, variant.name, parameters, inputs)
        flags = benchmark_flags(variant.binary.module, folder, variant.threads)
        benchmark = [str(toolchain.program(PROGRAM)), "--device=local-task", *flags]

        def record(calls: int) -> list[list[Event]]:
            total = calls + WARM_UP_CALLS
            repeat = [
                *benchmark,
                f"--benchmark_min_time={total}x",
                "--device_profiling_mode=host-execution,executable-metadata",
                f"--device_profiling_output={_BUNDLE}",
            ]
            for command in (repeat, export):
                if (finished := process.run(command, cwd=folder)).failure:
                    program = Path(command[0]).name
                    raise ExecutionError(f"{program} {finished.failure}: {finished.stderr.strip()}")
            return _calls_in(finished.stdout, total)[WARM_UP_CALLS:]

        yield record


def _calls_in(exported: str, calls: int) -> list[list[Event]]:
    records = [json.loads(line) for line in exported.splitlines()]
    events = [x for x in records if x["record_type"] == "host_execution_event"]
    dispatches = [event for event in events if event["op"] == "dispatch"]
    dispatches.sort(key=lambda event: (event["submission_id"], event["command_index"]))
    size, kernels = len(dispatches) // calls, [event["key"] for event in dispatches]
    if kernels != kernels[:size] * calls:
        raise ExecutionError("IREE's profiler dropped events; ask for fewer repeats")
    split = []
    for call in (dispatches[index * size :][:size] for index in range(calls)):
        origin = min((event["start_host_time_ns"] for event in call), default=0)
        spans = (
            [(x[f"{end}_host_time_ns"] - origin) / 1e9 for end in ("start", "end")] for x in call
        )
        split.append([Event(x["key"], *span) for x, span in zip(call, spans, strict=True)])
    return split


def self_seconds(events: Sequence[Event]) -> list[float]:
    """Dispatches that run at once share that time, so that none of it counts twice."""
    turns: dict[float, set[int]] = defaultdict(set)
    for index, event in enumerate(events):
        turns[event.start] ^= {index}
        turns[event.end] ^= {index}
    seconds = [0.0] * len(events)
    running: set[int] = set()
    for moment, following in pairwise(sorted(turns)):
        running ^= turns[moment]
        for index in running:
            seconds[index] += (following - moment) / len(running)
    return seconds
