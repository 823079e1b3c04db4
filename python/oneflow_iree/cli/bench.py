"""`oneflow-iree bench`: times models here and on the peers, and compares with a baseline."""

from __future__ import annotations

import json
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Callable, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

from oneflow_iree.bench.engines import (
    ENGINES,
    FLOAT_PEERS,
    INT8_PEERS,
    OPTIMIZERS,
    OURS,
    TRAINING_PEERS,
)
from oneflow_iree.cli import options
from oneflow_iree.cli.options import count, seconds, whole_number
from oneflow_iree.cli.reporting import Result
from oneflow_iree.support.errors import Error
from oneflow_iree.support.files import check_writable_folder, write_bytes

if TYPE_CHECKING:
    from oneflow_iree.bench.engines.worker import Job
    from oneflow_iree.bench.reports import Report
    from oneflow_iree.ir.types import Array

_PEERS = [name for name in ENGINES if name != OURS]

_USUAL_MODEL, _USUAL_BATCHES = "flowvision:resnet50", [1, 2, 4, 8, 16]
_RESULTS = "results.json"
_INT8_ERROR = 0.5
"""Of an output's norm. It only tells a broken engine; `benchmarks/int8.py` measures accuracy."""


def add_options(parser: ArgumentParser) -> None:
    parser.add_argument(
        "models",
        nargs="*",
        metavar="MODEL",
        help="as for verify (default: flowvision:resnet50, at batch 1, 2, 4, 8 and 16)",
    )
    options.add_input_options(parser)
    parser.add_argument(
        "--batch", type=_counts, default=[], metavar="N,N", help="time each MODEL at these batches"
    )
    parser.add_argument(
        "--sequence",
        type=_counts,
        default=[],
        metavar="N,N",
        help="time each transformer at these lengths (default: 128)",
    )
    parser.add_argument(
        "--case",
        dest="cases",
        action="append",
        nargs="+",
        default=[],
        metavar=("MODEL", "INPUT"),
        help="one more model, with exactly these inputs; repeatable",
    )
    parser.add_argument(
        "--peers",
        type=_peers,
        metavar="NAME,NAME",
        help=f"the engines to compare with: none, or some of {', '.join(_PEERS)} "
        "(default: all that fit, or none with a --device)",
    )
    options.add_compiler_options(parser)
    parser.add_argument(
        "--dynamic", action="store_true", help="compile for any batch and sequence length"
    )
    parser.add_argument(
        "--int8", action="store_true", help="quantise the model, in each engine's own way"
    )
    parser.add_argument(
        "--train", action="store_true", help="time a training step: forward, backward and update"
    )
    parser.add_argument(
        "--optimizer",
        choices=OPTIMIZERS,
        help="for --train (default: adamw for an hf: model, and otherwise sgd with momentum)",
    )
    options.add_disable_option(parser)
    options.add_threads_option(parser)
    parser.add_argument(
        "--rounds", type=_rounds, default=9, metavar="N", help="turns per engine (default: 9)"
    )
    parser.add_argument(
        "--time-limit",
        type=seconds,
        default=1800.0,
        metavar="SECONDS",
        help="for an engine to compile, or to take a turn (default: 1800)",
    )
    parser.add_argument(
        "--baseline",
        type=Path,
        metavar="FILE",
        help="an earlier results.json: fail if a case has become slower, beyond the noise",
    )
    parser.add_argument(
        "-o",
        dest="output",
        type=Path,
        metavar="FOLDER",
        help="write results.json, results.csv, chart.svg and comment.md here",
    )


def _counts(text: str) -> list[int]:
    return list(dict.fromkeys(count(part.strip()) for part in text.split(",")))


def _rounds(text: str) -> int:
    return whole_number(text, least=3)


def _peers(text: str) -> list[str]:
    names = [] if text == "none" else [part.strip() for part in text.split(",")]
    if unknown := [name for name in names if name not in _PEERS]:
        raise ArgumentTypeError(f"'{unknown[0]}' is not one of {', '.join(_PEERS)}")
    return [name for name in _PEERS if name in names]


def execute(arguments: Namespace) -> Result:
    from oneflow_iree.bench.measuring import Method, environment_of, measure
    from oneflow_iree.bench.reports import Report
    from oneflow_iree.bench.results import Results, changes_since, check_comparable, read_results
    from oneflow_iree.runtime.devices import find_device

    jobs = _jobs(arguments)
    results = Results(environment_of(jobs[0]), [])
    if baseline := arguments.baseline and read_results(arguments.baseline):
        check_comparable(results.environment, baseline)
    if arguments.output:
        check_writable_folder(arguments.output, "results")
        if baseline and arguments.baseline.resolve() == (arguments.output / _RESULTS).resolve():
            raise Error("-o would replace the baseline with this run, even if it is slower")
    # The peers run on this machine's CPU.
    mode, fitting, mismatch = _mode(arguments)
    if unfit := [name for name in arguments.peers or () if name not in fitting]:
        raise Error(f"{mode}, the peers are {', '.join(fitting)}, and not {unfit[0]}")
    usual_peers = fitting if find_device(arguments.device).is_host_cpu else ()
    method = Method(
        usual_peers if arguments.peers is None else arguments.peers,
        arguments.rounds,
        arguments.time_limit,
        mismatch,
    )
    unopened: list[Error] = []
    for job in jobs:
        try:
            results.cases.append(measure(job, method))
        except Error as error:
            if not results.cases:
                raise
            unopened.append(error)  # Carry on, so as not to lose the cases already timed.
        compared = changes_since(baseline, results) if baseline else None
        report = Report(results, compared, list(map(str, unopened)))
        if arguments.output:  # After each case, since a run can take an hour.
            _write(report, arguments.output)
    changes = None if report.changes is None else [asdict(x) for x in report.changes]
    fields = results.to_json() | {"baseline": changes, "failures": report.failures}
    return Result(report.terminal_text(), fields, ok=not report.failures)


def _mode(arguments: Namespace) -> tuple[str, Sequence[str], Callable[[Array, Array], str | None]]:
    """In words, with the peers that fit it, and how it compares their outputs."""
    from oneflow_iree.bench.engines import training
    from oneflow_iree.checks.compare import MODEL_TOLERANCE, compare

    if arguments.train:
        return "with --train", TRAINING_PEERS, training.mismatch
    if arguments.int8:
        return "with --int8", INT8_PEERS, _int8_mismatch
    return "without --int8", FLOAT_PEERS, lambda x, y: compare(x, y, MODEL_TOLERANCE).problem


def _int8_mismatch(actual: Array, expected: Array) -> str | None:
    import numpy as np

    if actual.shape != expected.shape:
        return f"has the shape {actual.shape}, not {expected.shape}"
    error, size = (np.linalg.norm(x.astype(float)) for x in (actual - expected * 1.0, expected))
    return None if error <= _INT8_ERROR * size else f"is off by {error / size:.0%} of its norm"


def _jobs(arguments: Namespace) -> list[Job]:
    from oneflow_iree.bench.engines.worker import Job
    from oneflow_iree.bench.measuring import inputs_at_sizes, usual_threads
    from oneflow_iree.compiler.config import Config
    from oneflow_iree.models.resolve import is_transformer, require_frameworks

    models, batches = arguments.models, arguments.batch
    if not models and not arguments.cases:
        models, batches = [_USUAL_MODEL], batches or ([] if arguments.inputs else _USUAL_BATCHES)
    if not models and (batches or arguments.inputs):
        raise Error("--batch and --input go with a MODEL; a --case names its own inputs")
    if arguments.int8 and not arguments.optimize:
        raise Error("an int8 model is always optimised: leave out --no-optimize or --int8")
    if arguments.int8 and arguments.train:
        raise Error("an int8 model cannot be trained: leave out --train or --int8")
    if arguments.optimizer and not arguments.train:
        raise Error("--optimizer goes with --train")
    if arguments.sequence and not any(map(is_transformer, models)):
        raise Error("--sequence is for hf: models, and no MODEL is one")
    cases = [
        (model, inputs)
        for model in models
        for inputs in inputs_at_sizes(model, arguments.inputs, batches, arguments.sequence)
    ]
    cases += [(model, tuple(inputs)) for model, *inputs in arguments.cases]
    for model, _ in cases:
        require_frameworks(model)
    threads = arguments.threads or usual_threads()
    # Making the config reports a wrong option now, before any time is spent.
    config = Config.connected(
        arguments.toolchain, arguments.device, arguments.optimize, arguments.disable, threads
    )
    names = ("weights", "seed", "toolchain", "optimize", "disable", "dynamic", "int8")
    shared = {name: getattr(arguments, name) for name in names}
    ours = threads if config.device.is_host_cpu else arguments.threads
    shared |= {"threads": threads, "our_threads": ours, "device": config.device.name}

    def optimizer(model: str) -> str | None:
        usual = "adamw" if is_transformer(model) else "sgd"
        return (arguments.optimizer or usual) if arguments.train else None

    return [
        Job(model, inputs, optimizer=optimizer(model), **shared)
        for model, inputs in dict.fromkeys(cases)
    ]


def _write(report: Report, folder: Path) -> None:
    from oneflow_iree.bench.reports import chart_svg

    files = {
        _RESULTS: json.dumps(report.results.to_json(), indent=2) + "\n",
        "results.csv": report.csv(),
        "chart.svg": chart_svg(report.results),
        "comment.md": report.markdown(),
    }
    folder.mkdir(parents=True, exist_ok=True)
    for name, text in files.items():
        write_bytes(folder / name, text.encode(errors="replace"))
