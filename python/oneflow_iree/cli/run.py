"""`oneflow-iree run`: calls a compiled model once, and summarises or saves its outputs."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Any

from oneflow_iree.cli import options
from oneflow_iree.cli.reporting import Result, announce
from oneflow_iree.support import progress
from oneflow_iree.support.errors import Error
from oneflow_iree.support.files import atomic_write

if TYPE_CHECKING:
    from oneflow_iree.ir.types import Array

_VALUES_SHOWN = 8


def add_options(parser: ArgumentParser) -> None:
    options.add_model_options(parser)
    options.add_compiler_options(parser)
    options.add_specialization_options(parser)
    options.add_threads_option(parser)
    parser.add_argument(
        "--save-outputs",
        type=Path,
        metavar="FOLDER",
        help="write the outputs here, as output0.npy, output1.npy and so on",
    )


def execute(arguments: Namespace) -> Result:
    from oneflow_iree.cli.loading import compile_model, open_model

    model = open_model(arguments, arguments.threads)
    compiled = compile_model(model, arguments, arguments.threads)
    with progress.step("Running"):
        outputs = compiled.call_flat([x.copy() for x in model.inputs])  # It may change them.
    summaries = [_summary(output) for output in outputs]
    if arguments.save_outputs is not None:
        for summary, path in zip(summaries, _save(outputs, arguments.save_outputs), strict=True):
            summary["file"] = str(path)
    text = "\n".join(_describe(index, summary) for index, summary in enumerate(summaries))
    return Result(text, {"model": arguments.model, "notes": model.notes, "outputs": summaries})


def _summary(output: Array) -> dict[str, Any]:
    import numpy as np

    from oneflow_iree.ir.types import TensorType

    finite = output[np.isfinite(output)]
    summary = {
        "type": str(TensorType.of(output)),
        "size": output.size,
        "not_finite": output.size - finite.size,
        "first_values": output.flat[:_VALUES_SHOWN].tolist(),
    }
    if finite.size:
        summary["min"] = finite.min().item()
        summary["mean"] = finite.mean(dtype=np.float64).item()
        summary["max"] = finite.max().item()
    return summary


def _describe(index: int, summary: dict[str, Any]) -> str:
    facts = [summary["type"]]
    facts += [f"{key} {_number(summary[key])}" for key in ("min", "mean", "max") if key in summary]
    if summary["not_finite"]:
        facts.append(f"{summary['not_finite']} not finite")
    if "file" in summary:
        facts.append(f"saved as {summary['file']}")
    values = [_number(value) for value in summary["first_values"]]
    if summary["size"] > _VALUES_SHOWN:
        values.append("...")
    return f"output {index}: {', '.join(facts)}\n  [{', '.join(values)}]"


def _number(value: float) -> str:
    return f"{value:.6g}" if isinstance(value, float) else str(value)


def _save(outputs: Sequence[Array], folder: Path) -> list[Path]:
    from oneflow_iree.runtime.run_module import npy_content

    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise Error(f"cannot make the folder '{folder}': {error.strerror}") from error
    paths = [folder / f"output{index}.npy" for index in range(len(outputs))]
    with ExitStack() as files:  # No file is replaced until all are written.
        for path, output in zip(paths, outputs, strict=True):
            file = files.enter_context(atomic_write(path))
            file.write(npy_content(output))
            file.flush()
    for path in sorted(set(folder.glob("output[0-9]*.npy")) - set(paths)):
        announce(f"note: {path} is not of this run")
    return paths
