"""The float graph for each signature, as it is before the fusions, with its layers."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

from oneflow_iree.compiler import driver
from oneflow_iree.compiler.arguments import Signature, trace_call
from oneflow_iree.compiler.config import Config
from oneflow_iree.compiler.dynamic import Axes, Tracer
from oneflow_iree.compiler.entry import is_stored, stored_trace, to_program
from oneflow_iree.compiler.model import check_count_and_dtypes
from oneflow_iree.compiler.specialization import Specialization
from oneflow_iree.frontend import EagerProgram, Trace
from oneflow_iree.ir import Graph
from oneflow_iree.ops.random import RANDOM_OPS
from oneflow_iree.runtime.weights import shared_weights
from oneflow_iree.support import progress
from oneflow_iree.support.errors import Error
from oneflow_iree.support.trees import TENSOR, TreeSpec
from oneflow_iree.transforms import optional_passes
from oneflow_iree.transforms.quantization.layers import Layer, find_layers
from oneflow_iree.transforms.quantization.plans import Plan
from oneflow_iree.transforms.quantization.rewriting import in_int8


@dataclass(frozen=True, eq=False)
class FloatGraph:
    signature: Signature
    trace: Trace
    layers: list[Layer]

    @property
    def graph(self) -> Graph:
        return self.trace.program

    def admits(self, call: Signature) -> bool:
        return self.signature.admits(call.keeping(self.trace.notices))


class FloatModel:
    """Traces the model for each new signature. All must have the same layers."""

    def __init__(
        self, program: Any, example: Signature, dynamic: Axes | None, config: Config
    ) -> None:
        self.config = config
        self._trace: Callable[[Signature], Trace]
        if is_stored(program):
            stored = to_program(program, dynamic=dynamic)
            self._trace = functools.partial(stored_trace, stored)
        else:
            self._trace = Tracer(replace(EagerProgram.of(program), is_straight=True), dynamic)
        self.first = self._traced(example)
        self._known = [self.first]

    def admitting(self, call: Signature) -> FloatGraph:
        check_count_and_dtypes(call.types, self.first.signature.types)
        found = next((x for x in self._known if x.admits(call)), None)
        if found is None:
            found = self._traced(call)
            if differing := _identities(found) ^ _identities(self.first):
                raise Error(
                    f"the model's layers for {call} are not those for {self.first.signature}, "
                    f"so one calibration cannot serve both: '{min(differing)[0]}' differs"
                )
            self._known.append(found)
        return found

    def trace_int8(self, call: Signature, plans: Mapping[str, Plan]) -> tuple[Signature, Trace]:
        """Its weights cannot be replaced, since the calibration holds for these alone."""
        found = self.admitting(call)
        graph = in_int8(found.graph, found.layers, plans)
        weights = frozenset(graph.variables())
        trace = replace(found.trace, program=graph, module_weights=weights, names={}, values={})
        return found.signature, trace

    def compile_flat(self, program: Graph) -> Specialization:
        """For a graph that only measures something, and returns a tuple."""
        outputs = TreeSpec("tuple", (TENSOR,) * len(program.outputs))
        signature = Signature.positional(program.input_types)
        return Specialization.compile(program, signature, outputs, self.config)

    def _traced(self, call: Signature) -> FloatGraph:
        call, trace = trace_call(self._trace, call)
        if drawn := next((op for op in trace.program.ops() if op.name in RANDOM_OPS), None):
            raise Error(
                "quantize does not take a program that draws random numbers; "
                "for dropout, call .eval() on the module first",
                drawn.source,
            )
        trace.program.require_straight_line("quantize")
        if trace.written_inputs:
            raise Error("quantize does not take a program that changes its inputs in place")
        trace.program.check_weights()
        with progress.step("Finding the layers"):
            graph = _cleaned(trace.program, self.config)
            graph.weights = shared_weights(graph.weights)
            signature = replace(call, types=graph.input_types)
            return FloatGraph(signature, replace(trace, program=graph), find_layers(graph))


def _cleaned(program: Graph, config: Config) -> Graph:
    """A saved table has the digests of the weights that this leaves, so those must never change.

    They have no batch norm folded in through a hand-written `conv + bias[C, 1, 1]`. Such a sum is
    an output while the passes run, since nothing folds through a value with a second use.
    """
    graph, count = program.copy(), len(program.outputs)
    graph.remove_dead_code()
    sums = (op for op in graph.body.ops() if op.name == "broadcast_add")
    graph.body.outputs += [op.result for op in sums if op.operands[1].type.rank > 1]
    # A fusion would hide a layer's matmul inside an op of its own.
    graph = driver.optimize(graph, replace(config, disable=optional_passes()))
    graph.body.outputs = graph.outputs[:count]
    graph.remove_dead_code()
    return graph


def _identities(found: FloatGraph) -> set[tuple[str, str]]:
    return {(layer.name, layer.weight_digest) for layer in found.layers}
