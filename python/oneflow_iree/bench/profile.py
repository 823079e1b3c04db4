"""`profile`: where the time of compiling and of a call goes, as tables and as a Chrome trace."""

from __future__ import annotations

import json
import re
import statistics
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from pathlib import PurePath

from oneflow_iree.bench.dispatches import (
    WARM_UP_CALLS,
    Event,
    Site,
    profiler_of,
    recorder,
    self_seconds,
    sites_of,
)
from oneflow_iree.bench.peaks import Peaks, measure_peaks
from oneflow_iree.bench.timing import seconds_of
from oneflow_iree.compiler import driver
from oneflow_iree.compiler.specialization import Specialization, watching_calls
from oneflow_iree.ir.types import Array, TensorType
from oneflow_iree.lowering import Lowered
from oneflow_iree.support import progress
from oneflow_iree.support.errors import Error
from oneflow_iree.support.files import PathName, write_bytes
from oneflow_iree.support.progress import TimedStep
from oneflow_iree.support.text_tables import aligned

_CALLS_IN_A_TURN = 3

_HEADER = ("self ms", "share", "calls", "GFLOP/s", "of peak", "ops", "module", "source", "kernel")
_MOST_KINDS = 8


@dataclass
class Profile:
    """It is empty until its `with` block ends."""

    phases: list[progress.TimedStep] = field(default_factory=list)
    """The steps of whatever was compiled or loaded in the block."""
    calls: list[CallProfile] = field(default_factory=list)
    """One for each compiled model and input shapes that the block called."""

    def table(self, top: int = 20) -> str:
        blocks = [_phases_text(self.phases)] if self.phases else []
        blocks += [_call_text(call, top) for call in self.calls]
        return "\n\n".join(blocks) or "No model was compiled or called."

    def __str__(self) -> str:
        return self.table()

    def save_trace(self, path: PathName) -> None:
        """Write a Chrome trace, which Perfetto opens."""
        write_bytes(path, json.dumps(_chrome_trace(self.phases, self.calls)).encode())

    def to_json(self) -> dict[str, object]:
        fields = ("inputs", "seconds", "between_seconds", "unprofiled_seconds")
        calls = [
            {name: getattr(call, name) for name in fields}
            | {"rows": list(map(asdict, call.rows)), "peaks": call.peaks and asdict(call.peaks)}
            for call in self.calls
        ]
        return {"phases": list(map(asdict, self.phases)), "calls": calls}


@contextmanager
def profile(*, repeats: int = 9) -> Iterator[Profile]:
    """Profile what this thread compiles and calls in the block.

    When the block ends, the first call of each model and input shapes is made again, `repeats`
    times under IREE's profiler and as often without it. Those calls find the state as it was
    when the model was compiled, and leave no mark on it.
    """
    if not isinstance(repeats, int) or repeats < 1:
        raise Error(f"repeats must be a whole number from 1 up, not {repeats!r}")
    made: dict[tuple[Specialization, tuple[TensorType, ...]], list[Array]] = {}

    def keep(specialization: Specialization, inputs: Sequence[Array]) -> None:
        if (key := (specialization, tuple(map(TensorType.of, inputs)))) not in made:
            made[key] = [array.copy() for array in inputs]

    result = Profile()
    with progress.timed() as steps, watching_calls(keep):
        yield result
    result.phases += sorted(steps, key=lambda step: step.start)
    result.calls += [
        _profile_call(specialization, x, repeats) for (specialization, _), x in made.items()
    ]


@dataclass(frozen=True)
class Row:
    """The dispatches of one kernel for one place in the user's program."""

    kernel: str
    ops: tuple[str, ...]
    module_path: str
    file: str
    line: int
    calls: int
    seconds: float
    flops: float
    bytes: int = 0


@dataclass(frozen=True)
class CallProfile:
    inputs: str
    rows: list[Row]
    """The slowest first."""
    between_seconds: float
    """Fills, copies and waits between the dispatches."""
    unprofiled_seconds: float
    timeline: list[tuple[Event, Site]]
    """The call whose time was the median."""
    peaks: Peaks | None = None

    @property
    def seconds(self) -> float:
        return sum(row.seconds for row in self.rows) + self.between_seconds


def _profile_call(
    specialization: Specialization, inputs: Sequence[Array], repeats: int
) -> CallProfile:
    config = specialization.config
    if not config.device.is_host_cpu:
        raise Error(f"only the device 'cpu' can be profiled, and not '{config.device.name}'")
    profiler_of(config.toolchain)
    program = driver.tune(specialization.portable, config)
    with progress.step("Timing the dispatches"):
        lowered = driver.lower([program], config)
        calls, plain = list[list[Event]](), list[float]()
        with recorder(specialization, lowered, inputs) as record:
            # In turns, so that a change in the machine's speed affects both kinds of call.
            for done in range(0, repeats, _CALLS_IN_A_TURN):
                count = min(repeats - done, _CALLS_IN_A_TURN)
                calls += record(count)
                plain += _unprofiled(specialization, lowered, inputs, count)
    with progress.step("Finding each dispatch's ops"):
        sites = sites_of(program, inputs, config, fused=True)
        # A dynamic program may have compiled only with IREE's fusion off.
        if program.formulas() and {x.kernel for x in calls[0]} - {x.kernel for x in sites}:
            sites = sites_of(program, inputs, config, fused=False)
    placed, own = _placed(calls[0], sites), list(map(self_seconds, calls))
    typical = sorted(calls, key=_span)[len(calls) // 2]
    return CallProfile(
        ", ".join(str(TensorType.of(array)) for array in inputs),
        _rows(placed, [statistics.median(x) for x in zip(*own, strict=True)]),
        statistics.median(max(_span(x) - sum(y), 0) for x, y in zip(calls, own, strict=True)),
        statistics.median(plain),
        list(zip(typical, placed, strict=True)),
        measure_peaks(specialization.threads),
    )


def _unprofiled(
    specialization: Specialization, lowered: Lowered, inputs: Sequence[Array], calls: int
) -> list[float]:
    state, seconds = specialization.state, []
    # What is updated in place stays on the device, since to copy it would take longer than a call.
    convention = lowered.conventions[specialization.name]
    in_place = {*convention.in_place, *convention.overwritten}
    with state.lock:
        saved = state.read()
        state.reset()
        try:
            for _ in range(WARM_UP_CALLS + calls):
                state.write({name: x for name, x in state.initial.items() if name not in in_place})
                seconds.append(seconds_of(partial(specialization.call, inputs)))
        finally:
            state.write(saved)
    return seconds[WARM_UP_CALLS:]


def _span(call: Sequence[Event]) -> float:
    return max((event.end for event in call), default=0.0)


def _placed(events: Sequence[Event], sites: Sequence[Site]) -> list[Site]:
    """The site of each event. Equal layers share a kernel, and their order tells them apart."""
    by_kernel = defaultdict(list)
    for site in sites:
        by_kernel[site.kernel].append(site)
    turns = {}
    for kernel, count in Counter(event.kernel for event in events).items():
        own = [x for x in by_kernel[kernel] if x.runs != 0] or by_kernel[kernel]
        is_in_order = len(own) == count and all(x.runs == 1 for x in own)
        turns[kernel] = iter(own if is_in_order else [_in_a_loop(kernel, own, count)] * count)
    return [next(turns[event.kernel]) for event in events]


def _in_a_loop(kernel: str, sites: Sequence[Site], dispatches: int) -> Site:
    flops = sum(site.flops for site in sites) / dispatches
    if len({site.source for site in sites}) != 1:
        ops = tuple(dict.fromkeys(op for site in sites for op in site.ops))
        return Site(kernel, ops, flops=flops)
    return replace(sites[0], flops=flops)


def _rows(placed: Sequence[Site], seconds: Sequence[float]) -> list[Row]:
    groups = defaultdict(list)
    for site, time in zip(placed, seconds, strict=True):
        groups[replace(site, runs=1)].append(time)
    rows = [
        Row(
            site.kernel,
            site.ops,
            site.source.module_path,
            site.source.file,
            site.source.line,
            len(times),
            sum(times),
            site.flops * len(times),
            site.bytes * len(times),
        )
        for site, times in groups.items()
    ]
    return sorted(rows, key=lambda row: -row.seconds)


def _phases_text(phases: Sequence[TimedStep]) -> str:
    rows = [("  " * x.depth + x.description, f"{x.seconds:.2f}") for x in phases]
    return "\n".join(aligned([("phase", "seconds"), *rows]))


def _call_text(call: CallProfile, top: int) -> str:
    def timed(seconds: float) -> tuple[str, str]:
        return f"{seconds * 1e3:.3f}", f"{seconds / (call.seconds or 1):.1%}"

    def summed(seconds: float, calls: int, label: str) -> tuple[str, ...]:
        return (*timed(seconds), str(calls or ""), "", "", label, "", "", "")

    shown, rest = call.rows[:top], call.rows[top:]
    rows = [_HEADER, *((*timed(row.seconds), *_description(row, call.peaks)) for row in shown)]
    if rest:
        seconds, calls = sum(x.seconds for x in rest), sum(x.calls for x in rest)
        rows.append(summed(seconds, calls, f"({len(rest)} more rows)"))
    rows.append(summed(call.between_seconds, 0, "(between dispatches)"))
    kinds: Counter[str] = Counter()
    for row in call.rows:
        kinds.update({_ops(row.ops): row.seconds})
    by_kind = [(*timed(seconds), ops) for ops, seconds in kinds.most_common(_MOST_KINDS)]
    total = (
        f"The rows add up to {call.seconds * 1e3:.3f} ms, in {len(call.timeline)} dispatches. "
        f"A call without the profiler takes {call.unprofiled_seconds * 1e3:.3f} ms."
    )
    by_ops = aligned([("self ms", "share", "all rows with these ops"), *by_kind])
    return "\n".join([f"A call with ({call.inputs})", *aligned(rows), "", *by_ops, "", total])


def _share_of_peak(row: Row, peaks: Peaks | None) -> str:
    """Of whichever peak it is nearer to."""
    if not (peaks and row.seconds and (row.flops or row.bytes)):
        return ""
    least, limit = max((row.flops / peaks.flops, "FMA"), (row.bytes / peaks.bandwidth, "memory"))
    return f"{least / row.seconds:.0%} {limit}"


def _description(row: Row, peaks: Peaks | None) -> tuple[str, ...]:
    rate = f"{row.flops / row.seconds / 1e9:.1f}" if row.flops and row.seconds else ""
    place = f"{PurePath(row.file).name}:{row.line}" if row.file else ""
    kernel = re.sub(r"^.*?dispatch_|_dispatch_tensor_store$", "", row.kernel)
    return (
        str(row.calls),
        rate,
        _share_of_peak(row, peaks),
        _ops(row.ops),
        row.module_path,
        place,
        kernel,
    )


def _ops(names: Sequence[str]) -> str:
    return ", ".join(dict.fromkeys(names)) or "(unknown)"


def _chrome_trace(phases: Sequence[TimedStep], calls: Sequence[CallProfile]) -> dict[str, object]:
    events = [_process(0, "compilation")] if phases else []
    events += [_slice(x.description, 0, 0, x.start - phases[0].start, x.seconds) for x in phases]
    for process, call in enumerate(calls, 1):
        events += [_process(process, f"call with ({call.inputs})"), *_dispatches(process, call)]
    return {"traceEvents": events, "displayTimeUnit": "ms"}


def _dispatches(process: int, call: CallProfile) -> Iterator[dict[str, object]]:
    # Perfetto drops slices that overlap on one track, so those that run at once take a lane each.
    busy_until: dict[int, float] = {}
    for event, site in sorted(call.timeline, key=lambda pair: pair[0].start):
        lane = next((x for x, end in busy_until.items() if end <= event.start), len(busy_until))
        busy_until[lane] = event.end
        source, name = site.source, f"{site.source.module_path} {_ops(site.ops)}".strip()
        details = {"kernel": site.kernel, "file": source.file, "line": source.line}
        yield _slice(name, process, lane, event.start, event.end - event.start) | {"args": details}


def _process(number: int, name: str) -> dict[str, object]:
    return {"ph": "M", "name": "process_name", "pid": number + 1, "args": {"name": name}}


def _slice(name: str, process: int, lane: int, start: float, seconds: float) -> dict[str, object]:
    times = {"ts": round(start * 1e6, 3), "dur": round(seconds * 1e6, 3)}
    return {"ph": "X", "name": name, "pid": process + 1, "tid": lane + 1, **times}
