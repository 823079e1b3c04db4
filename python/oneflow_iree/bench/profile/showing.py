"""A profile as tables, and as a Chrome trace."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import PurePath

from oneflow_iree.bench.profile.calls import CallProfile, Row
from oneflow_iree.support.progress import TimedStep
from oneflow_iree.support.text_tables import aligned

_HEADER = ("self ms", "share", "calls", "GFLOP/s", "ops", "module", "source", "kernel")
_MOST_KINDS = 8


def phases_text(phases: Sequence[TimedStep]) -> str:
    rows = [("  " * x.depth + x.description, f"{x.seconds:.2f}") for x in phases]
    return "\n".join(aligned([("phase", "seconds"), *rows]))


def call_text(call: CallProfile, top: int) -> str:
    def timed(seconds: float) -> tuple[str, str]:
        return f"{seconds * 1e3:.3f}", f"{seconds / (call.seconds or 1):.1%}"

    def summed(seconds: float, calls: int, label: str) -> tuple[str, ...]:
        return (*timed(seconds), str(calls or ""), "", label, "", "", "")

    shown, rest = call.rows[:top], call.rows[top:]
    rows = [_HEADER, *((*timed(row.seconds), *_description(row)) for row in shown)]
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


def _description(row: Row) -> tuple[str, ...]:
    rate = f"{row.flops / row.seconds / 1e9:.1f}" if row.flops and row.seconds else ""
    place = f"{PurePath(row.file).name}:{row.line}" if row.file else ""
    kernel = re.sub(r"^.*?dispatch_|_dispatch_tensor_store$", "", row.kernel)
    return str(row.calls), rate, _ops(row.ops), row.module_path, place, kernel


def _ops(names: Sequence[str]) -> str:
    return ", ".join(dict.fromkeys(names)) or "(unknown)"


def chrome_trace(phases: Sequence[TimedStep], calls: Sequence[CallProfile]) -> dict[str, object]:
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
