"""`oneflow-iree compile`: writes a bundle, or the IR at one stage."""

from __future__ import annotations

from argparse import Namespace

from oneflow_iree.cli.int8 import open_and_quantize
from oneflow_iree.cli.int8_options import refuse_without_int8
from oneflow_iree.cli.loading import compile_model, open_model
from oneflow_iree.cli.reporting import Result
from oneflow_iree.models.names import BUNDLE_SUFFIX, has_suffix
from oneflow_iree.support.errors import Error
from oneflow_iree.support.files import write_bytes


def execute(arguments: Namespace) -> Result:
    output, stage = arguments.output, arguments.emit
    if output is not None and has_suffix(output, BUNDLE_SUFFIX) == (stage is not None):
        raise Error(
            f"cannot write '{output}': a name that ends in {BUNDLE_SUFFIX} is for a bundle, "
            "and any other is for the IR of --emit"
        )
    refuse_without_int8(arguments)
    if arguments.int8:
        model, compiled, report = open_and_quantize(arguments)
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
