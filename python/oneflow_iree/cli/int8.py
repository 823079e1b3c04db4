"""`oneflow-iree compile --int8`."""

from __future__ import annotations

import sys
from argparse import Namespace
from collections.abc import Sequence
from dataclasses import asdict

import numpy as np

from oneflow_iree.cli.loading import compiler_keywords, open_model
from oneflow_iree.cli.reporting import Result
from oneflow_iree.compiler import CompiledModel
from oneflow_iree.compiler.arguments import Arguments
from oneflow_iree.compiler.dynamic import dynamic_types
from oneflow_iree.compiler.quantization import quantize
from oneflow_iree.ir.types import Array, TensorType
from oneflow_iree.models.array_files import one_for_each_array, read_array
from oneflow_iree.models.resolve import Model
from oneflow_iree.support.errors import Error


def open_and_quantize(arguments: Namespace) -> tuple[Model, CompiledModel, Result]:
    """The result is the report, which takes calibration data."""
    _check_options(arguments)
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


def _check_options(arguments: Namespace) -> None:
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
    """A file with an axis more than the input is a stack of batches. Any other is cut up."""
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
