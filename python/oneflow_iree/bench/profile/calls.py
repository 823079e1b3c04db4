"""The profile of one call: each dispatch's time, joined with the ops that it computes."""

from __future__ import annotations

import statistics
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

from oneflow_iree.bench.profile.events import (
    WARM_UP_CALLS,
    Event,
    profiler_of,
    recorder,
    self_seconds,
)
from oneflow_iree.bench.profile.sites import Site, sites_of
from oneflow_iree.bench.timing import seconds_of
from oneflow_iree.compiler import driver
from oneflow_iree.compiler.specialization import Specialization
from oneflow_iree.ir.types import Array, TensorType
from oneflow_iree.support import progress
from oneflow_iree.support.errors import Error

_CALLS_IN_A_TURN = 3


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

    @property
    def seconds(self) -> float:
        return sum(row.seconds for row in self.rows) + self.between_seconds


def profile_call(variant: Specialization, inputs: Sequence[Array], repeats: int) -> CallProfile:
    options = variant.config
    if not options.device.is_host_cpu:
        raise Error(f"only the device 'cpu' can be profiled, and not '{options.device.name}'")
    profiler_of(options.toolchain)
    program = driver.tune(variant.portable, options)
    with progress.step("Timing the dispatches"):
        parameters = driver.lower([program], options).parameters
        calls, plain = list[list[Event]](), list[float]()
        with recorder(variant, parameters, inputs) as record:
            # In turns, so that a change in the machine's speed meets both kinds of call.
            for done in range(0, repeats, _CALLS_IN_A_TURN):
                count = min(repeats - done, _CALLS_IN_A_TURN)
                calls += record(count)
                turn = [partial(variant.call, inputs)] * (WARM_UP_CALLS + count)
                plain += list(map(seconds_of, turn))[WARM_UP_CALLS:]
    with progress.step("Finding each dispatch's ops"):
        sites = sites_of(program, inputs, options, fused=True)
        # A dynamic program may have compiled only with IREE's fusion off.
        if program.formulas() and {x.kernel for x in calls[0]} - {x.kernel for x in sites}:
            sites = sites_of(program, inputs, options, fused=False)
    placed, own = _placed(calls[0], sites), list(map(self_seconds, calls))
    typical = sorted(calls, key=_span)[len(calls) // 2]
    return CallProfile(
        ", ".join(str(TensorType.of(array)) for array in inputs),
        _rows(placed, [statistics.median(x) for x in zip(*own, strict=True)]),
        statistics.median(max(_span(x) - sum(y), 0) for x, y in zip(calls, own, strict=True)),
        statistics.median(plain),
        list(zip(typical, placed, strict=True)),
    )


def _span(call: Sequence[Event]) -> float:
    return max((event.end for event in call), default=0.0)


def _placed(events: Sequence[Event], sites: Sequence[Site]) -> list[Site]:
    """The site of each event. Equal layers share a kernel, and their order tells them apart."""
    by_kernel = defaultdict(list)
    for site in sites:
        by_kernel[site.kernel].append(site)
    turns = {}
    for kernel, count in Counter(event.kernel for event in events).items():
        own = by_kernel[kernel]
        turns[kernel] = iter(own if len(own) == count else [_in_a_loop(kernel, own, count)] * count)
    return [next(turns[event.kernel]) for event in events]


def _in_a_loop(kernel: str, sites: Sequence[Site], dispatches: int) -> Site:
    if len({site.source for site in sites}) != 1:
        return Site(kernel, tuple(dict.fromkeys(op for site in sites for op in site.ops)))
    return replace(sites[0], flops=sum(site.flops for site in sites) / dispatches)


def _rows(placed: Sequence[Site], seconds: Sequence[float]) -> list[Row]:
    groups = defaultdict(list)
    for site, time in zip(placed, seconds, strict=True):
        groups[site].append(time)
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
        )
        for site, times in groups.items()
    ]
    return sorted(rows, key=lambda row: -row.seconds)
