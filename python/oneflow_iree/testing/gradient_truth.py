"""What a gradient case should give. This runs eager, and compiles nothing."""

from __future__ import annotations

import math
import zlib
from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from oneflow_iree.autodiff.terms import Term, apply, building
from oneflow_iree.compiler.arguments import Arguments
from oneflow_iree.compiler.dynamic import traced
from oneflow_iree.frontend import EagerProgram
from oneflow_iree.frontend.eager_gradients import Backward, Seeds
from oneflow_iree.frontend.seeding import key_for
from oneflow_iree.frontend.state.tensors import state_restored
from oneflow_iree.ir import Builder, Graph
from oneflow_iree.ir.types import FLOAT16, FLOAT32, FLOAT64, Array
from oneflow_iree.testing.cases import Case, Truth
from oneflow_iree.testing.gradients import SUFFIX
from oneflow_iree.testing.inputs import Random, generator_for, named_axes, with_values
from oneflow_iree.transforms.differentiate import seed_types


class NoGradientError(Exception):
    """A gradient case has nothing to check."""


@dataclass(frozen=True)
class SeededCall:
    sizes: Mapping[str, int]
    arrays: list[Array]
    seeds: Seeds


@dataclass(frozen=True)
class GradientCase:
    backward: Backward
    calls: list[SeededCall]
    is_joined: bool

    @classmethod
    def of(cls, case: Case) -> GradientCase:
        """It has the inputs of the case that it was made from, and random seeds."""
        eager = replace(EagerProgram.of(case.program), keeps_gradients=True)
        eager.random.first_key = key_for(zlib.crc32(case.name.encode()))
        rng = generator_for(case.name.removesuffix(SUFFIX))
        given = [Arguments.of(*with_values((case.inputs, case.kwargs), rng, x)) for x in case.sizes]
        signature, axes = given[0].signature, named_axes(case.inputs, case.kwargs)
        trace = traced(eager, signature, axes, rehearse=False)
        backward = Backward(eager, signature.structure, trace)
        if not (backward.outputs and (backward.inputs or backward.weights)):
            raise NoGradientError
        types, rng, calls = (
            seed_types(trace.program, backward.outputs),
            generator_for(case.name),
            [],
        )
        for sizes, arguments in zip(case.sizes, given, strict=True):
            seeds = {
                index: Random(x.dtype.name, x.at(sizes).shape).generate(rng)
                for index, x in types.items()
            }
            calls.append(SeededCall(sizes, arguments.arrays, seeds))
        return cls(backward, calls, case.joins_gradients)

    def graph(self) -> Graph:
        graph = self.backward.graph()
        if self.is_joined:
            with building(Builder(graph.body)):
                flat = [Term(x).reshape([math.prod(x.type.sizes)]) for x in graph.outputs]
                graph.body.outputs = [apply("concat", *flat, axis=0).value]
        return graph

    def gradients(self, truth: Truth) -> list[list[Array] | None]:
        """For each call. None if autograd finds no result that depends on an input or a weight."""
        with state_restored(self.backward.eager):
            found = [self._of_call(call, truth) for call in self.calls]
        return [[np.concatenate(x, axis=None)] if x and self.is_joined else x for x in found]

    def _of_call(self, call: SeededCall, truth: Truth) -> list[Array] | None:
        if truth == "finite differences":
            return self.backward.by_differences(call.arrays, call.seeds)
        if truth == "autograd in float64":
            return self.backward.by_autograd(call.arrays, call.seeds, FLOAT64)
        # Few of eager's backward kernels for a CPU take float16.
        is_half = any(x.dtype == FLOAT16 for x in call.arrays)
        return self.backward.by_autograd(call.arrays, call.seeds, FLOAT32 if is_half else None)
