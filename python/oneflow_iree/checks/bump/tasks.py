"""What a bump has a worker do. Each takes all that it needs, so it runs on any machine."""

from __future__ import annotations

import functools
import re
import resource
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from oneflow_iree.backend.iree.compilation import Inspection
from oneflow_iree.backend.iree.workarounds import KNOWN_BUGS
from oneflow_iree.bench.module_timer import module_timer, save_call
from oneflow_iree.bench.timing import Ratio, alternate
from oneflow_iree.checks.bump.sides import Side, config_in_worker
from oneflow_iree.checks.corpus.explaining import Explainer, Explanation
from oneflow_iree.checks.corpus.paths import config_on, is_run_on
from oneflow_iree.checks.corpus.replay import Replayed, as_linalg, replay
from oneflow_iree.checks.corpus.store import Recording, arrays
from oneflow_iree.checks.known_bugs import Finding, Reproducer, examine
from oneflow_iree.compiler.config import Config
from oneflow_iree.support import process
from oneflow_iree.support.errors import Error
from oneflow_iree.support.files import scratch_folder

_LEAST_ROUNDS, _MOST_ROUNDS = 3, 9
_NUMBERED_NAME = re.compile(r"(?<=[%!#])\d+\b")


def _config(side: Side, path: str) -> Config:
    return config_on(path, config_in_worker(side))


def _runs(side: Side, path: str) -> bool:
    return is_run_on(path, side.device.compiler_target)


def replay_batch(
    side: Side, path: str, cases: Mapping[str, Recording], most_hangs: int, is_threaded: bool
) -> tuple[dict[str, Replayed], float]:
    """Also gives the processor time of the toolchain's programs."""
    start, config = _seconds_of_children(), _config(side, path)
    config = replace(config, toolchain=replace(config.toolchain, is_threaded=is_threaded))
    results = replay(cases, config, runs=_runs(side, path), most_hangs=most_hangs)
    return results, _seconds_of_children() - start


def _seconds_of_children() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def examine_bug(side: Side, name: str, recording: Recording | None) -> Finding:
    reproducer = None
    if recording:
        (call,) = recording.calls
        reproducer = Reproducer(recording.graph(), arrays(call.inputs), arrays(call.expected))
    config = config_in_worker(side)
    return examine(KNOWN_BUGS[name], config.toolchain, config.device, reproducer)


def time_model(
    sides: Sequence[Side], path: str, recording: Recording, modules: Sequence[bytes], limit: float
) -> tuple[Ratio, float]:
    """Also gives the seconds that the last side's runtime took."""
    configs, spent = [_config(side, path) for side in sides], [0.0] * len(sides)

    def clocked(index: int, timer: Callable[[], float]) -> float:
        start = time.perf_counter()
        seconds = timer()
        spent[index] += time.perf_counter() - start
        return seconds

    with scratch_folder() as folder:
        timers = []
        for index, (config, module) in enumerate(zip(configs, modules, strict=True)):
            case, call = as_linalg([recording], config), folder / str(index)
            save_call(call, case.calls[0].function, case.parameters, case.calls[0].inputs)
            timer = module_timer(module, call, config.connection)
            timers.append(functools.partial(clocked, index, timer))
        early = alternate(timers, _LEAST_ROUNDS)
        # Once three of nine ratios are within the limit, so is their lower quartile.
        is_sound = all(after <= limit * before for before, after in zip(*early, strict=True))
        late = alternate(timers, 0 if is_sound else _MOST_ROUNDS - _LEAST_ROUNDS)
    return Ratio.of(*(first + rest for first, rest in zip(early, late, strict=True))), spent[-1]


@dataclass(frozen=True)
class Inspected:
    """A case that was compiled alone. Each part is None if the compiler did not get that far."""

    module_bytes: int | None = None
    compile_seconds: float | None = None
    linalg: str | None = None
    dispatches: str | None = None
    llvm_ir: str | None = None


def inspect(side: Side, path: str, recording: Recording) -> Inspected:
    config = _config(side, path)
    try:
        inspection = Inspection(as_linalg([recording], config, locations=False).text, config.iree)
    except Error:
        return Inspected()
    module = inspection.timed_module()
    return Inspected(
        module and len(module[0]),
        module and module[1],
        inspection.linalg,
        inspection.ir_after("flow"),
        module and inspection.optimized_llvm_ir(),
    )


def diff(stage: str, before: str | None, after: str | None) -> str:
    if before == after:
        return ""
    if before is None or after is None:
        return f"# {stage}: the {'base' if before is None else 'candidate'} did not get this far\n"
    # One new value renumbers all that follow, which would bury the change.
    blanked = [_NUMBERED_NAME.sub("_", text) for text in (before, after)]
    texts = blanked if blanked[0] != blanked[1] else [before, after]
    # difflib takes minutes on a model's LLVM IR.
    with tempfile.TemporaryDirectory() as scratch, suppress(Error):
        for side, text in zip(("base", "candidate"), texts, strict=True):
            Path(scratch, side).write_text(text, encoding="utf-8")
        labels = (f"--label=base: {stage}", f"--label=candidate: {stage}")
        return process.run(["diff", "-u", *labels, "base", "candidate"], cwd=scratch).stdout
    return f"# {stage}: it differs, and `diff` is not installed to show how\n"


def explain(
    wrong: Side,
    right: Side | None,
    path: str,
    name: str,
    module: Mapping[str, Recording],
    reduces: bool,
    keep_values: bool,
) -> tuple[Explanation, dict[str, bytes]]:
    """Also gives the files of its folder."""
    other = _config(right, path) if right else None
    explainer = Explainer(_config(wrong, path), other, _runs(wrong, path), reduces, keep_values)
    with scratch_folder() as folder:
        found = explainer.explain(name, module, folder)
        files = (path for path in folder.rglob("*") if path.is_file())
        return found, {str(x.relative_to(folder)): x.read_bytes() for x in files}
