"""`oneflow-iree compile`: writes a bundle, or the IR at one stage."""

from __future__ import annotations

import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

from oneflow_iree.cli import options
from oneflow_iree.cli.options import file_or_stdout, output_file
from oneflow_iree.cli.reporting import Result
from oneflow_iree.support.errors import Error
from oneflow_iree.support.files import BUNDLE_SUFFIX, has_suffix, write_bytes

if TYPE_CHECKING:
    from oneflow_iree.compiler import CompiledModel
    from oneflow_iree.ir.types import Array, TensorType
    from oneflow_iree.models.resolve import Model

_NEED_INT8 = (
    *("calibration", "method", "percentile", "exclude"),
    *("error_budget", "table", "save_table", "no_refine"),
)


def add_options(parser: ArgumentParser) -> None:
    options.add_model_options(parser)
    options.add_compiler_options(parser)
    options.add_specialization_options(parser)
    parser.add_argument(
        "-o",
        dest="output",
        type=file_or_stdout,
        metavar="FILE",
        help="write the bundle (FILE.ofi), or the IR of --emit, here",
    )
    parser.add_argument(
        "--emit", choices=("oneflow", "optimized", "linalg"), help="print the IR at this stage"
    )
    _add_int8_options(parser)


def _add_int8_options(parser: ArgumentParser) -> None:
    add = parser.add_argument_group("int8").add_argument
    add("--int8", action="store_true", help="quantise matmuls and convolutions")
    add(
        "--calibration",
        action="append",
        type=Path,
        metavar="FILE.npy",
        help="real inputs, joined or stacked along the first axis; one file for each input",
    )
    add(
        "--method",
        choices=("minmax", "entropy", "percentile"),
        help="how each activation's range is chosen (default: minmax)",
    )
    add("--percentile", type=float, metavar="P", help="for --method percentile (default: 99.999)")
    add(
        "--exclude",
        action="append",
        metavar="LAYER",
        help="keep in float a layer, a module, or those that match a pattern such as '*.fc?'",
    )
    add(
        "--error-budget",
        type=float,
        metavar="FRACTION",
        help="keep layers in float until the output's relative error is within this, such as 0.01",
    )
    add("--table", type=Path, metavar="FILE.json", help="use a saved calibration")
    add("--save-table", type=output_file, metavar="FILE.json", help="save the calibration")
    add(
        "--no-refine",
        action="store_const",
        const=True,
        help="plain quantisation: one scale for each activation, and weights rounded to nearest",
    )


def execute(arguments: Namespace) -> Result:
    from oneflow_iree.cli.loading import compile_model, open_model

    output, stage = arguments.output, arguments.emit
    if output is not None and has_suffix(output, BUNDLE_SUFFIX) == (stage is not None):
        raise Error(
            f"cannot write '{output}': a name that ends in {BUNDLE_SUFFIX} is for a bundle, "
            "and any other is for the IR of --emit"
        )
    _refuse_without_int8(arguments)
    if arguments.int8:
        model, compiled, report = _open_and_quantize(arguments)
    else:
        model, report = open_model(arguments), Result("")
        compiled = compile_model(model, arguments)
    input_types = [str(each) for each in compiled.input_types]
    fields = {
        "model": arguments.model,
        "notes": model.notes,
        "inputs": input_types,
        **report.fields,
    }
    summary = f"{report.text}Compiled {arguments.model} for ({', '.join(input_types)})"
    if output is None and stage is None:
        return Result(f"{summary}; -o FILE{BUNDLE_SUFFIX} would save it", fields)
    if output is None:
        text = compiled.mlir(stage)
        return Result(text, {**fields, "mlir": text})
    if stage is None:
        compiled.save(output)
    else:
        write_bytes(output, compiled.mlir(stage).encode())
    return Result(f"{summary} into {output}", {**fields, "file": str(output)})


def _refuse_without_int8(arguments: Namespace) -> None:
    given = [name for name in _NEED_INT8 if getattr(arguments, name) is not None]
    if given and not arguments.int8:
        raise Error(f"--{given[0].replace('_', '-')} needs --int8")


def _open_and_quantize(arguments: Namespace) -> tuple[Model, CompiledModel, Result]:
    """The `Result` is the report of errors, which is empty without calibration data."""
    from oneflow_iree.cli.loading import compiler_keywords, open_model
    from oneflow_iree.compiler import CompiledModel
    from oneflow_iree.compiler.arguments import Arguments
    from oneflow_iree.compiler.dynamic import dynamic_types
    from oneflow_iree.compiler.quantization import quantize
    from oneflow_iree.models.inputs import one_for_each_array

    _check_int8_options(arguments)
    model = open_model(arguments)
    if isinstance(model.program, CompiledModel):
        raise Error("a bundle is already compiled: give --int8 when you compile it")
    keywords = compiler_keywords(model, arguments)
    del keywords["optimize"]
    batches = [model.inputs]
    if arguments.calibration:
        freed = dynamic_types(Arguments.of(model.inputs).signature, keywords["dynamic"])
        types = freed if model.runs_eagerly else model.program.input_types
        files = one_for_each_array(arguments.calibration)
        batches = _batches(files, model.inputs, types, int(arguments.time_major))
    quantized = quantize(
        model.program,
        batches,
        arguments.method or "minmax",
        percentile=arguments.percentile,
        exclude=arguments.exclude or (),
        error_budget=arguments.error_budget,
        table=arguments.table,
        refine=not arguments.no_refine,
        **keywords,
    )
    if arguments.save_table:
        quantized.table.save(arguments.save_table)
    if not arguments.calibration:
        return model, quantized, Result("")
    report = quantized.report()
    return model, quantized, Result(f"{report}\n", {"int8": asdict(report)})


def _check_int8_options(arguments: Namespace) -> None:
    if not arguments.optimize:
        raise Error("--int8 needs the optimisations: leave --no-optimize out")
    if not (arguments.calibration or arguments.table):
        raise Error(
            "--int8 needs real inputs, since ranges found on random ones would be wrong: "
            "give --calibration FILE.npy for each input, or a saved --table"
        )
    if arguments.error_budget is not None and not arguments.calibration:
        raise Error("--error-budget needs --calibration, to measure the error on")
    if arguments.table and arguments.method:
        raise Error("a calibration table has its ranges already: give --table or --method")
    outputs = [path.resolve() for path in (arguments.save_table, arguments.output) if path]
    if len(set(outputs)) < len(outputs):
        raise Error("--save-table and -o name the same file")


def _batches(
    files: Sequence[str], examples: Sequence[Array], types: Sequence[TensorType], batch_axis: int
) -> list[tuple[Array, ...]]:
    if len(files) != len(examples):
        raise Error(
            f"the model takes ({', '.join(map(str, types))}): give one --calibration for each "
            f"input, not {len(files)}"
        )
    parts = [_cut(*each, batch_axis) for each in zip(files, examples, types, strict=True)]
    if len(set(map(len, parts))) > 1:
        counts = ", ".join(f"{len(x)} in '{file}'" for file, x in zip(files, parts, strict=True))
        raise Error(f"the calibration files hold different numbers of batches: {counts}")
    return list(zip(*parts, strict=True))


def _cut(file: str, example: Array, wanted: TensorType, axis: int) -> list[Array]:
    """An array with one more axis than the input is a stack of batches. Any other is split."""
    import numpy as np

    from oneflow_iree.ir.types import TensorType
    from oneflow_iree.models.inputs import read_array

    array = read_array(file)
    if not array.size:
        raise Error(f"the calibration data in '{file}' is empty")
    if array.ndim == example.ndim + 1:
        batches = [array[index, ...] for index in range(len(array))]
    elif min(array.ndim, example.ndim) > axis and (size := example.shape[axis]):
        batches = np.split(array, range(size, array.shape[axis], size), axis)
    else:
        batches = [array]
    if not wanted.admits(TensorType.of(batches[0])):
        raise Error(
            f"'{file}' holds {TensorType.of(array)}, which does not make batches of {wanted}; "
            "--input sets that type"
        )
    if not wanted.admits(TensorType.of(batches[-1])):
        unused = batches.pop().shape[axis]
        print(f"note: the last {unused} rows of '{file}' do not fill a batch", file=sys.stderr)
    return batches
