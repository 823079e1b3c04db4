"""`oneflow-iree export`: compiles for a target, to files that need only IREE's runtime."""

from __future__ import annotations

import shlex
from argparse import ArgumentParser, Namespace
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from oneflow_iree.cli import options
from oneflow_iree.cli.reporting import Result
from oneflow_iree.support import progress
from oneflow_iree.support.errors import Error
from oneflow_iree.toolchain import find_toolchain
from oneflow_iree.toolchain.target import TARGET_NAMES, find_target

if TYPE_CHECKING:
    from oneflow_iree.compiler.config import Config
    from oneflow_iree.ir import Graph
    from oneflow_iree.models.resolve import Model
    from oneflow_iree.runtime.devices import Device


def add_options(parser: ArgumentParser) -> None:
    options.add_model_options(parser)
    options.add_toolchain_option(parser)
    options.add_optimize_option(parser)
    options.add_specialization_options(parser)
    choice = parser.add_mutually_exclusive_group().add_argument
    choice(
        "--target",
        help=f"one of {', '.join(TARGET_NAMES)}; it may name a processor, as in cuda:sm_90",
    )
    choice(
        "--device",
        dest="target_device",
        metavar="DEVICE",
        help="use the target and the flags of this device, which need not be available",
    )
    parser.add_argument(
        "-o", dest="output", type=Path, required=True, metavar="FOLDER", help="write the files here"
    )
    parser.set_defaults(device="cpu")  # Opening a bundle loads it, and the target may be absent.


def execute(arguments: Namespace) -> Result:
    from oneflow_iree.cli.loading import open_model
    from oneflow_iree.compiler import driver
    from oneflow_iree.compiler.config import Config
    from oneflow_iree.compiler.dynamic import SizeRules
    from oneflow_iree.ir import Role
    from oneflow_iree.ir.types import TensorType
    from oneflow_iree.runtime.devices import driver_of
    from oneflow_iree.runtime.run_module import SCRIPT, PlainModel, check_folder

    check_folder(folder := arguments.output)
    toolchain, device = find_toolchain(arguments.toolchain), _device(arguments)
    config = Config(toolchain, arguments.optimize, arguments.disable, device=device)
    model = open_model(arguments)
    portable, written, config = _portable(model, arguments, config)
    if portable.variables(Role.STATE):
        raise Error("export does not take a program with state; save it as a bundle")
    with progress.step("Lowering to linalg"):
        program = driver.tune(portable, config)
        lowered = driver.lower([program], config)
    rules = SizeRules(portable.input_types, lowered.guards[portable.name])
    rules.sizes_of([TensorType.of(array) for array in model.inputs])
    module = driver.compile(lowered, config)
    inputs, outputs = (
        [str(x) for x in types] for types in (program.input_types, program.output_types)
    )
    remarks = [
        f"Compiled for {config.target}. It needs the runtime of IREE {toolchain.version}.",
        f"It takes ({', '.join(inputs)}) and gives ({', '.join(outputs)}).",
    ]
    first = len(outputs) - len(written)
    remarks += [f"Output {i} is the new value of input {x}." for i, x in enumerate(written, first)]
    plain = PlainModel(
        module,
        lowered.parameters,
        program.name,
        driver_of(device),
        program.input_types,
        program.output_types,
    )
    command = plain.write(folder, model.inputs, remarks)
    lines = [*remarks, f"{folder / SCRIPT} runs this in {folder}:", f"  {shlex.join(command)}"]
    fields = {"model": arguments.model, "notes": model.notes, "folder": str(folder)}
    fields |= {"target": str(config.target), "iree": toolchain.version, "command": command}
    return Result("\n".join(lines), {**fields, "inputs": inputs, "outputs": outputs})


def _device(arguments: Namespace) -> Device:
    from oneflow_iree.runtime.devices import Device, find_device

    if arguments.target is None:
        return find_device(arguments.target_device)
    find_target(arguments.target)
    return Device(arguments.target, target=arguments.target)


def _portable(
    model: Model, arguments: Namespace, config: Config
) -> tuple[Graph, Sequence[int], Config]:
    """Also gives the inputs that the program changes in place."""
    from oneflow_iree.cli.loading import compile_model, compiler_keywords
    from oneflow_iree.compiler import CompiledModel, driver, to_program
    from oneflow_iree.compiler.arguments import Arguments, trace_call
    from oneflow_iree.compiler.dynamic import traced
    from oneflow_iree.compiler.entry import stored_trace
    from oneflow_iree.compiler.specialization import stored_config, stored_graph
    from oneflow_iree.frontend import EagerProgram
    from oneflow_iree.runtime.bundle import Bundle

    call = Arguments.of(model.inputs).signature
    if isinstance(model.program, CompiledModel):
        compile_model(model, arguments)  # It rejects the options that a bundle cannot take.
        first = (bundle := Bundle(arguments.model)).specializations()[0]
        return stored_graph(bundle, first), first.written_inputs, stored_config(first, config)
    dynamic = compiler_keywords(model, arguments)["dynamic"]
    if model.runs_eagerly:
        eager = EagerProgram.of(model.program)
        trace = trace_call(partial(traced, eager, dynamic=dynamic), call)[1]
    else:
        trace = stored_trace(to_program(model.program, dynamic=dynamic), call)
    with progress.step("Optimizing"):
        return driver.optimize(trace.program, config), trace.written_inputs, config
