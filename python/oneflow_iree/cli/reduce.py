"""`oneflow-iree reduce`: shrinks a failing model, case or linalg module to a reproducer."""

from __future__ import annotations

import os
from argparse import ArgumentParser, Namespace
from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import TYPE_CHECKING

from oneflow_iree.cli import corpus, options
from oneflow_iree.cli.options import seconds
from oneflow_iree.cli.reporting import Result
from oneflow_iree.support import process
from oneflow_iree.support.errors import Error
from oneflow_iree.support.files import (
    BUNDLE_SUFFIX,
    array_file,
    check_writable_folder,
    decode_text,
    has_suffix,
    read_bytes,
)

if TYPE_CHECKING:
    from oneflow_iree.checks.compare import Tolerance
    from oneflow_iree.compiler.config import Config

_SECONDS = 120


def add_options(parser: ArgumentParser) -> None:
    options.add_model_options(parser)
    options.add_compiler_options(parser)
    parser.add_argument(
        "-o",
        dest="output",
        type=Path,
        default="reduced",
        metavar="FOLDER",
        help="write the lit test and the IREE reproducer here (default: reduced)",
    )
    parser.add_argument(
        "--time-limit",
        type=seconds,
        metavar="SECONDS",
        help="count a compile or a run that takes longer as a hang "
        "(default: scaled to the toolchain's speed and the number of ops)",
    )
    parser.add_argument(
        "--base",
        metavar="TOOLCHAIN",
        help="one that is right: to find the phase of IREE that goes wrong, and to judge linalg",
    )
    parser.add_argument("--plain", action="store_true", help="lower to named linalg ops")
    options.add_disable_option(parser)
    corpus.add_suite_options(parser)
    parser.add_argument("--op-tolerance", action="store_true", help="compare as a test case does")
    parser.add_argument(
        "--keep-values",
        action="store_true",
        help="let the files hold values from the model's own weights and inputs, "
        "if random ones do not show the failure",
    )


def execute(arguments: Namespace) -> Result:
    from oneflow_iree.checks.corpus.paths import split_path
    from oneflow_iree.checks.corpus.store import CASE_SEPARATOR

    if has_suffix(arguments.model, BUNDLE_SUFFIX):
        raise Error("a bundle is already compiled: reduce the model that it came from")
    check_writable_folder(arguments.output, "the reduced test")
    name = arguments.model
    if not os.path.exists(name) and (CASE_SEPARATOR in name or split_path(name)[1]):
        return _reduce_case(arguments)
    if has_suffix(name, ".mlir") and '"oneflow.' not in (
        text := decode_text(read_bytes(name), name)
    ):
        return _reduce_linalg(text, arguments)
    return _reduce_model(arguments)


def _configs(arguments: Namespace) -> tuple[Config, Config | None]:
    """With the toolchain that fails, and with the base."""
    from oneflow_iree.compiler.config import Config

    def config_of(name: str | None) -> Config:
        config = Config.connected(name, arguments.device, arguments.optimize, arguments.disable)
        return replace(config, plain=arguments.plain)

    return config_of(arguments.toolchain), config_of(arguments.base) if arguments.base else None


def _limited(config: Config, arguments: Namespace) -> Config:
    limit = arguments.time_limit or process.time_limit(_SECONDS)
    return replace(config, toolchain=replace(config.toolchain, time_limit=limit))


def _tolerance(arguments: Namespace) -> Tolerance:
    from oneflow_iree.checks.compare import MODEL_TOLERANCE, OP_TOLERANCE

    return OP_TOLERANCE if arguments.op_tolerance else MODEL_TOLERANCE


def _reduce_case(arguments: Namespace) -> Result:
    from oneflow_iree.checks.bump.selection import TestFile
    from oneflow_iree.checks.bump.subjects import RecordedCase, find_subject
    from oneflow_iree.checks.corpus.explaining import Explainer
    from oneflow_iree.checks.corpus.paths import config_on, is_run_on
    from oneflow_iree.checks.corpus.sources import DEFAULT_MODELS, FuzzedPrograms
    from oneflow_iree.checks.corpus.store import Corpus

    wrong, right = _configs(arguments)
    case = find_subject(arguments.model, arguments.inputs, corpus.chosen_suite(arguments))
    if not isinstance(case, RecordedCase):
        raise Error(f"name one case of {case}, as TEST::NAME")
    source, store = case.source, Corpus(arguments.corpus.absolute())
    is_public = isinstance(source, FuzzedPrograms) or source in DEFAULT_MODELS
    is_public |= isinstance(source, TestFile) and corpus.is_own_test(source.file)
    explainer = Explainer(
        config_on(case.path, _limited(wrong, arguments)),
        right and config_on(case.path, _limited(right, arguments)),
        is_run_on(case.path, wrong.target),
        keep_values=arguments.keep_values or is_public,
    )
    recording = store.recording(entry := case.entry(store))
    found = explainer.explain(case.name, {case.name: recording}, arguments.output)
    if not found.kind:
        raise Error(
            f"there is nothing to reduce: {arguments.model} passes when it is compiled alone"
        )
    failure = {"kind": found.kind, "detail": found.detail, "signature": found.signature}
    return _result(arguments, failure, entry.size, found.ops, found.notes, "", found.files)


def _reduce_linalg(text: str, arguments: Namespace) -> Result:
    import numpy as np

    from oneflow_iree.checks.reduce.linalg import reduce_linalg
    from oneflow_iree.checks.reduce.phases import wrong_phase
    from oneflow_iree.checks.reduce.portable import seen_with, write_issue, write_portable
    from oneflow_iree.checks.reduce.reproducers import IREE_FOLDER
    from oneflow_iree.models.inputs import input_array, one_for_each_array

    wrong, right = _configs(arguments)
    wrong, rng = _limited(wrong, arguments), np.random.default_rng(arguments.seed)
    specs = one_for_each_array(arguments.inputs)
    if any(map(array_file, specs)) and not arguments.keep_values:
        raise Error(
            "the reproducer may hold the values of these inputs; to allow that, pass --keep-values"
        )
    inputs, reference = (
        [input_array(x, rng) for x in specs],
        right or replace(wrong, optimize=False),
    )
    reduced = reduce_linalg(text, inputs, wrong, reference, _tolerance(arguments))
    failure, folder, toolchain = reduced.failure, arguments.output / IREE_FOLDER, wrong.toolchain
    is_wrong = failure.kind == "wrong value"
    notes = [wrong_phase(reduced.case, wrong, right)] if is_wrong and right else []
    limit = toolchain.time_limit if failure.kind == "time-out" else None
    script = write_portable(
        folder, reduced.case, wrong, [str(failure), seen_with(toolchain)], limit
    )
    title = f"{', '.join(dict.fromkeys(reduced.op_names))}: {failure.kind}"
    write_issue(folder, title, [str(failure), *notes], toolchain)
    ops = reduced.ops_before, reduced.op_names
    return _result(arguments, asdict(failure), *ops, notes, reduced.case.text, [script])


def _reduce_model(arguments: Namespace) -> Result:
    from oneflow_iree.checks.reduce import reduce_program, write_reproducers
    from oneflow_iree.checks.reduce.phases import wrong_phase
    from oneflow_iree.cli.loading import open_model
    from oneflow_iree.compiler import to_program

    model, (wrong, right) = open_model(arguments), _configs(arguments)
    program = to_program(model.program, *model.inputs)
    reduced = reduce_program(
        program,
        model.inputs,
        wrong.toolchain,
        optimize=arguments.optimize,
        device=arguments.device,
        tolerance=_tolerance(arguments),
        time_limit=arguments.time_limit,
        keep_values=arguments.keep_values,
        plain=arguments.plain,
        disable=arguments.disable,
    )
    if right and reduced.failure.kind == "wrong value":
        phase = wrong_phase(reduced.as_linalg(), wrong, right)
        reduced = replace(reduced, notes=(*reduced.notes, phase))
    files = write_reproducers(reduced, arguments.output)
    before, text = (
        sum(op.name not in ("variable", "state") for op in program.ops()),
        reduced.program.text(True),
    )
    result = _result(
        arguments, asdict(reduced.failure), before, reduced.op_names, reduced.notes, text, files
    )
    return replace(result, fields={**result.fields, "notes": [*model.notes, *reduced.notes]})


def _result(
    arguments: Namespace,
    failure: Mapping[str, str],
    before: int,
    ops: Sequence[str],
    notes: Sequence[str],
    text: str,
    files: Sequence[Path],
) -> Result:
    test, script = (next((str(x) for x in files if x.suffix == y), None) for y in (".mlir", ".sh"))
    count = f"{before} op{'s' * (before != 1)}"
    lines = [
        f"Reduced {count} to {len(ops)}: {', '.join(ops)}" if ops or test else f"Kept its {count}",
        f"{failure['kind']}: {failure['detail']}",
        *(f"note: {note}" for note in notes),
        "",
        *[text] * bool(text),
        *[f"lit test         {test}"] * bool(test),
        *[f"IREE reproducer  {script}"] * bool(script),
    ]
    fields = {
        "model": arguments.model,
        "notes": notes,
        "failure": failure,
        "ops_before": before,
        "ops": ops,
        "mlir": text,
        "test": test,
        "reproducer": script,
    }
    return Result("\n".join(lines), fields)
