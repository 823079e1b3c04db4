"""How a program fails, in a form that tells whether another program fails the same way."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass

from oneflow_iree.checks.compare import MODEL_TOLERANCE, Tolerance, compare
from oneflow_iree.checks.example import Example
from oneflow_iree.checks.running import compiled_alone, to_linalg
from oneflow_iree.compiler.config import Config
from oneflow_iree.ir import Graph
from oneflow_iree.ir.graph import MAIN
from oneflow_iree.ir.types import Array
from oneflow_iree.lowering import lower
from oneflow_iree.runtime.devices import Device, find_device
from oneflow_iree.support.errors import CompilerError, Error, ExecutionError, FailureKind
from oneflow_iree.toolchain import Toolchain
from oneflow_iree.transforms import canonical

_LONGEST_DETAIL = 500
# What changes in a message as the program shrinks, or from one run to the next.
_INCIDENTAL = (
    (r"\S*/\S*", "PATH"),
    (r"\b(tensor|memref|vector)<.*?>+", r"\1"),
    (r"[%@][\w.$#]+|\b\w*_dispatch_\w*", "NAME"),
    (r"\b0x[0-9a-f]+|-?\d+(\.\d+)?", "N"),
    (r"N((, ?|x)N)+", "N"),
)


@dataclass(frozen=True)
class Failure:
    kind: FailureKind
    detail: str
    signature: str
    """Equal for duplicates: the kind, and the message without its numbers, names and types.

    A wrong value or a time-out has no telling message, so its signature lists the program's ops.
    """

    def __str__(self) -> str:
        return f"{self.kind}: {self.detail}"

    def is_like(self, other: Failure) -> bool:
        """Whether `other`, of a larger or a smaller program, can be the same fault."""
        if self.kind == other.kind == "wrong value":
            return True
        if self.kind == other.kind == "time-out":
            return self.detail.split()[0] == other.detail.split()[0]  # The program that hung.
        return self.signature == other.signature


def find_failure(
    program: Graph,
    inputs: Sequence[Array],
    toolchain: Toolchain,
    *,
    optimize: bool,
    device: str | Device | None = None,
    tolerance: Tolerance = MODEL_TOLERANCE,
) -> Failure | None:
    """Compile and run `program`, and compare it with eager. No crash can reach this process.

    A program that we refuse, or that eager cannot run, raises `Error`.
    """
    config = Config(toolchain, optimize, device=find_device(device))
    check_valid(program)
    outcome = attempt(program.copy(MAIN), inputs, config)
    if isinstance(outcome, Failure):
        return outcome
    return wrong_value(program, outcome, Example.of(program, inputs).expected, tolerance)


def check_valid(graph: Graph) -> None:
    graph.require_one_function("the reducer")
    is_known = all(value.type.has_known_sizes for value in graph.values())
    if not (is_known and all(x.is_static for x in graph.input_types)):
        raise Error("only a program with fixed sizes can be reduced, and this has dynamic ones")
    graph.check_weights()
    graph.verify()
    lower([canonical(graph)])  # What we refuse ourselves is no failure of the toolchain's.


def attempt(graph: Graph, inputs: Sequence[Array], config: Config) -> Failure | list[Array]:
    """Compiles a valid graph and calls it. Gives `Graph.results`, or what kept it from that."""
    try:
        lowered = to_linalg(graph, config)
    except Exception as error:
        return failure_of("crash", f"oneflow-iree raised {type(error).__name__}: {error}", graph)
    try:
        return compiled_alone(graph, lowered, config)(inputs)
    except (CompilerError, ExecutionError) as error:
        return failure_of(error.kind, error.diagnostics[0].message, graph)


def wrong_value(
    graph: Graph,
    actual: Sequence[Array],
    expected: Sequence[Array] | None,
    tolerance: Tolerance,
) -> Failure | None:
    names = [f"output {index}" for index in range(len(graph.outputs))]
    names += [f"state '{name}'" for name in graph.state_names]
    for name, got, wanted in zip(names, actual, expected or (), strict=False):
        if problem := compare(got, wanted, tolerance).problem:
            return failure_of("wrong value", f"{name} {problem}", graph)
    return None


def gist(message: str) -> str:
    """Its first line, without what differs between programs that have one fault."""
    line = message.strip().partition("\n")[0][:_LONGEST_DETAIL]
    for pattern, replacement in _INCIDENTAL:
        line = re.sub(pattern, replacement, line)
    return line


def failure_of(kind: FailureKind, message: str, graph: Graph | None = None) -> Failure:
    detail = message.strip().partition("\n")[0][:_LONGEST_DETAIL]
    cause = gist(detail)
    if kind in ("wrong value", "time-out"):
        ops = graph.ops() if graph else ()
        cause = " ".join(sorted({op.name for op in ops} - {"variable"}))
    return Failure(kind, detail, f"{kind}: {cause}")
