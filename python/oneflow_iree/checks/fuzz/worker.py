"""The process that generates, checks and reduces programs. OneFlow or IREE may end it."""

from __future__ import annotations

import signal
import sys
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection

from oneflow_iree.checks.compare import OP_TOLERANCE
from oneflow_iree.checks.fuzz.batch import Batch, rehearse
from oneflow_iree.checks.fuzz.dynamic.checking import check_dynamic
from oneflow_iree.checks.fuzz.dynamic.generator import write_dynamic
from oneflow_iree.checks.fuzz.dynamic.messages import CheckDynamic, WriteDynamic
from oneflow_iree.checks.fuzz.generator import Generator
from oneflow_iree.checks.fuzz.messages import Check, Reduce, Reduction, Step, Write
from oneflow_iree.checks.fuzz.supervisor import Task
from oneflow_iree.checks.reduce import reduce_program, write_reproducers
from oneflow_iree.compiler.config import Config
from oneflow_iree.frontend import import_oneflow, trace
from oneflow_iree.support.errors import Error
from oneflow_iree.toolchain import Toolchain


def main() -> None:
    channel = Connection(int(sys.argv[1]))
    with suppress(EOFError, BrokenPipeError):
        toolchain = channel.recv()
        while True:
            task = channel.recv()
            try:
                import_oneflow()
                # Ctrl-C is for the supervisor, and must not look like a program's crash.
                signal.signal(signal.SIGINT, signal.SIG_IGN)
                _do(task, toolchain, channel.send)
            except Error as error:
                channel.send(error)
            channel.send(None)


def _do(task: Task, toolchain: Toolchain, send: Callable[[object], None]) -> None:
    if isinstance(task, Write):
        number = task.number
        send(Generator(task.seed, number, lambda x: send(Step("eager", number, x))).write())
    elif isinstance(task, Check):
        Batch(toolchain, send).run(task.scripts)
    elif isinstance(task, WriteDynamic):
        send(Step("eager", task.number))
        send(write_dynamic(task.seed, task.number))
    elif isinstance(task, CheckDynamic):
        send(check_dynamic(task, toolchain, send))
    else:
        send(_reduce(task, toolchain, send))


def _reduce(task: Reduce, toolchain: Toolchain, send: Callable[[object], None]) -> Reduction:
    send(Step("capture", task.script.number))
    eager, arguments = task.script.load()
    try:
        program = trace(eager, arguments.signature.structure, arguments.signature.types).program
        rehearse(program, Config(toolchain, task.script.optimize))
        send(Step("toolchain", task.script.number))
        reduced = reduce_program(
            program,
            arguments.arrays,
            toolchain,
            optimize=task.script.optimize,
            tolerance=OP_TOLERANCE,
            keep_values=True,  # They are the fuzzer's.
        )
        write_reproducers(reduced, task.folder)
    except Error as error:
        return Reduction(notes=(f"not reduced: {error}",))
    return Reduction(tuple(reduced.op_names), reduced.failure, reduced.notes)


if __name__ == "__main__":
    main()
