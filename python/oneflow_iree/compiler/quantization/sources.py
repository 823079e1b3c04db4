"""The float program for each signature, as it is before the fusions, with its layers."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

from oneflow_iree.compiler.arguments import Signature, trace_call
from oneflow_iree.compiler.config import Config
from oneflow_iree.compiler.dynamic import Axes, Tracer
from oneflow_iree.compiler.entry import is_stored, stored_trace, to_program
from oneflow_iree.compiler.model import check_count_and_dtypes
from oneflow_iree.compiler.quantization.layers import Layer, find_layers
from oneflow_iree.compiler.quantization.plans import Plan
from oneflow_iree.compiler.quantization.rewriting import in_int8
from oneflow_iree.compiler.specialization import Specialization
from oneflow_iree.frontend import EagerProgram, Trace
from oneflow_iree.ir import Graph
from oneflow_iree.ir.records import Listing, listing_of
from oneflow_iree.runtime.shared_weights import shared_weights
from oneflow_iree.support import progress
from oneflow_iree.support.errors import Error
from oneflow_iree.support.trees import TENSOR, TreeSpec
from oneflow_iree.transforms import Stage, pipeline, run_passes


@dataclass(frozen=True, eq=False)
class Source:
    signature: Signature
    outputs: TreeSpec
    listing: Listing
    layers: list[Layer]
    notices: Mapping[str, str]
    has_trainable_weights: bool

    def admits(self, call: Signature) -> bool:
        return self.signature.admits(call.keeping(self.notices))


class Sources:
    def __init__(
        self, program: Any, example: Signature, dynamic: Axes | None, options: Config
    ) -> None:
        self._options = options
        self._trace: Callable[[Signature], Trace]
        if is_stored(program):
            stored = to_program(program, dynamic=dynamic)
            self._trace = functools.partial(stored_trace, stored, options)
        else:
            self._trace = Tracer(EagerProgram.of(program), dynamic)
        self.first = self._traced(example)
        self._known = [self.first]

    def admitting(self, call: Signature) -> Source:
        check_count_and_dtypes(call.types, self.first.signature.types)
        source = next((x for x in self._known if x.admits(call)), None)
        if source is None:
            source = self._traced(call)
            if differing := _identities(source) ^ _identities(self.first):
                raise Error(
                    f"the model's layers for {call} are not those for {self.first.signature}, "
                    f"so one calibration cannot serve both: '{min(differing)[0]}' differs"
                )
            self._known.append(source)
        return source

    def compile_int8(self, call: Signature, plans: Mapping[str, Plan]) -> Specialization:
        source = self.admitting(call)
        program = in_int8(source.listing, source.layers, plans)
        trace = Trace(
            program, source.outputs, frozenset(), source.notices, source.has_trainable_weights
        )
        return Specialization.of_trace(source.signature, trace, self._options)

    def compile_flat(self, program: Graph) -> Specialization:
        """For a program of our own, which measures something."""
        outputs = TreeSpec("tuple", (TENSOR,) * len(program.outputs))
        signature = Signature.positional(program.input_types)
        return Specialization.compile(program, signature, outputs, self._options)

    def _traced(self, call: Signature) -> Source:
        call, trace = trace_call(self._trace, call)
        trace.program.check_weights()
        with progress.step("Finding the layers"):
            listing = listing_of(run_passes(trace.program, pipeline(Stage.CLEANUP)))
            listing.weights = shared_weights(listing.weights)
            signature = replace(call, types=trace.program.input_types)
            return Source(
                signature,
                trace.outputs,
                listing,
                find_layers(listing),
                trace.notices,
                trace.has_trainable_weights,
            )


def _identities(source: Source) -> set[tuple[str, str]]:
    return {(layer.name, layer.weight_digest) for layer in source.layers}
