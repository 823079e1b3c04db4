"""`compile` and `load`."""

from __future__ import annotations

import os
import re
from collections.abc import Collection, Mapping
from functools import partial
from pathlib import Path
from typing import Any

from oneflow_iree.compiler import driver
from oneflow_iree.compiler.arguments import Arguments, Signature, trace_call
from oneflow_iree.compiler.config import Config
from oneflow_iree.compiler.dynamic import Axes, Tracer, refuse_dynamic, traced
from oneflow_iree.compiler.model import CompiledModel, check_count_and_dtypes
from oneflow_iree.compiler.specialization import Specialization, flat_outputs
from oneflow_iree.frontend import EagerProgram, Trace
from oneflow_iree.ir import Graph
from oneflow_iree.ir.graph import MAIN
from oneflow_iree.ir.stored import read_stored
from oneflow_iree.runtime.bundle import Bundle
from oneflow_iree.runtime.devices import Device
from oneflow_iree.runtime.state import State
from oneflow_iree.support import progress
from oneflow_iree.support.errors import Error
from oneflow_iree.support.files import PathName
from oneflow_iree.support.memory import release_free_memory
from oneflow_iree.toolchain import Toolchain

_ENTRY_NAME = re.compile(r"[A-Za-z][A-Za-z0-9_]*")


def compile(
    program: Any,
    /,
    *inputs: Any,
    kwargs: Mapping[str, Any] | None = None,
    dynamic: Axes | None = None,
    optimize: bool = True,
    disable: Collection[str] = (),
    toolchain: PathName | Toolchain | None = None,
    threads: int | None = None,
    device: str | Device | None = None,
) -> CompiledModel:
    """Compile a program for example inputs, with the weights that it has now.

    `program` is an nn.Module, an nn.Graph (class or instance) or a function, called as
    `program(*inputs, **kwargs)`; or the path of a saved graph or `.mlir` file, which needs no
    inputs. `dynamic={0: {0: "batch"}}` names axes of inputs, which then take any size.
    `optimize=False` turns off our passes and IREE's optimisations, and `disable` the fusions and
    CPU kernels that it names. `toolchain` is a version of IREE, the name of a pin, or a folder of
    IREE programs. A call uses `threads` threads; by default one for each physical core. `device`
    is where it runs, such as "vulkan" or "qemu-aarch64".
    """
    config = Config.connected(toolchain, device, optimize, disable, threads)
    signature = (arguments := Arguments.of(inputs, kwargs)).signature
    if is_stored(program):
        refuse_dynamic(dynamic)
        stored = stored_trace(to_program(program), signature)
        signature = Signature.positional(stored.program.input_types)
        return CompiledModel([Specialization.of_trace(signature, stored, config, State())])
    tracer = Tracer(eager := EagerProgram.of(program), dynamic)

    first = Specialization.of_trace(*trace_call(tracer, signature), config, State())
    first.example = signature
    arguments.check_against(tracer.snapshot)
    release_free_memory()

    def retrace(call: Signature) -> Trace:
        return trace_call(partial(tracer, keeps_gradients=True), call)[1]

    backward = None if eager.training else retrace
    return CompiledModel([first], partial(trace_call, tracer), tracer.snapshot, backward)


def load(
    path: PathName,
    *,
    toolchain: PathName | Toolchain | None = None,
    threads: int | None = None,
    device: str | Device | None = None,
) -> CompiledModel:
    """Open a bundle. Where its module does not fit this runtime or device, it is compiled again."""
    config = Config.connected(toolchain, device, threads=threads)
    with progress.step("Reading the bundle"):
        bundle = Bundle(path)
        stored = bundle.specializations()

    state = State()
    loaded = [
        Specialization.load(bundle, index, x, config, state) for index, x in enumerate(stored)
    ]
    del stored
    release_free_memory()
    model = CompiledModel(loaded)
    model.attachments = bundle.attachments()
    return model


def to_program(
    program: Any,
    /,
    *inputs: Any,
    kwargs: Mapping[str, Any] | None = None,
    dynamic: Axes | None = None,
) -> Graph:
    """The oneflow dialect for anything that `compile` takes."""
    if is_stored(program):
        refuse_dynamic(dynamic)
        return program if isinstance(program, Graph) else read_stored(Path(program))
    eager, arguments = EagerProgram.of(program), Arguments.of(inputs, kwargs)
    arguments.check_against(eager)
    return trace_call(partial(traced, eager, dynamic=dynamic), arguments.signature)[1].program


def is_stored(program: object) -> bool:
    return isinstance(program, Graph | str | os.PathLike)


def stored_trace(program: Graph, call: Signature) -> Trace:
    """A stored program, checked as a trace would have been. A call without tensors always fits."""
    if not all(x.type.has_known_sizes for x in program.values()):
        raise Error('each dynamic size needs a formula to be compiled, as in tensor<?xf32, ["n"]>')
    signature = Signature.positional(program.input_types)
    if call.types and not signature.admits(call.keeping(())):
        check_count_and_dtypes(call.types, signature.types)
        raise Error(f"the program takes {signature}, not {call}")
    program.check_weights()
    driver.verify([program])
    if len(program.entries) == 1:
        program = program.copy(MAIN)
    elif odd := [name for name in program.entries if not _ENTRY_NAME.fullmatch(name)]:
        raise Error(
            f"{odd[0]!r} cannot name an entry point: use letters, digits and _, a letter first"
        )
    names = {name: name for name in program.variables()}
    outputs = flat_outputs(len(program.outputs))
    return Trace(program.copy(), outputs, frozenset(names), {}, False, names=names)
