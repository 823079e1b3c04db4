"""Finds the op whose gradient rule differs from eager's autograd.

A wrong rule makes a wrong backward graph, whose ops all run rightly. So each forward op is taken
alone, with the operands that it had in the program. Nothing is compiled.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from oneflow_iree.autodiff.reverse import is_differentiable
from oneflow_iree.autodiff.rules import PIECEWISE_CONSTANT
from oneflow_iree.checks.example import Example
from oneflow_iree.checks.gradients.truth import Arrays, Truth
from oneflow_iree.checks.report import Localisation, PlacedOp
from oneflow_iree.frontend.eager_gradients import Seeds
from oneflow_iree.frontend.eager_ops import run_op, run_op_backward
from oneflow_iree.frontend.interpreter import interpret
from oneflow_iree.ir import Builder, Graph, Op, Region, Value
from oneflow_iree.ir.graph import MAIN, attributes_at
from oneflow_iree.ir.operations import backward_slice
from oneflow_iree.ir.types import FLOAT64, Array, TensorType
from oneflow_iree.support.errors import Error
from oneflow_iree.transforms import canonical
from oneflow_iree.transforms.differentiate import backward_graph, remove_gradient_notes

_MOST_RUNS_OF_A_REGION = 4


@dataclass(frozen=True)
class Disagreement:
    localisation: Localisation
    """Its cause is "rule", or "eager" if finite differences side with the rule."""
    program: Graph
    """The op alone."""
    inputs: list[Array]
    """Those of the program, and then its results' gradients."""
    expected: list[Array]


def find_wrong_rule(program: Graph, inputs: Arrays, weights: Sequence[str]) -> Disagreement | None:
    """The last op whose rule is wrong, or failing that the last for which eager is.

    The program is static. The gradients are those of its float inputs and of `weights`.
    """
    graph = canonical(program).copy()
    remove_gradient_notes(graph)
    of_eager = None
    for found in _disagreements(Example.of(graph, inputs), weights):
        if found.localisation.cause == "rule":
            return found
        of_eager = of_eager or found
    return of_eager


def _disagreements(whole: Example, weights: Sequence[str] | None) -> Iterator[Disagreement]:
    """Without `weights`, all of them count: those of a region have lost their names."""
    graph = whole.graph
    trained = (x for x in whole.variables if weights is None or x.attributes["op_name"] in weights)
    ops = backward_slice(whole.ops, graph.outputs)
    active = _active(ops, [*graph.inputs, *(op.result for op in trained)])
    for op in reversed(ops):
        if op.regions:
            for run in itertools.islice(whole.runs_inside(op), _MOST_RUNS_OF_A_REGION):
                yield from _disagreements(run, None)
        elif op.results and op.result in active:
            with suppress(Error):  # Eager cannot differentiate it alone, or no gradient reaches it.
                yield from _of_one_op(whole, op, active)


def _active(ops: Iterable[Op], leaves: Iterable[Value]) -> set[Value]:
    active = set(filter(is_differentiable, leaves))
    for op in ops:
        if op.name not in PIECEWISE_CONSTANT and not active.isdisjoint(op.operands):
            active.update(filter(is_differentiable, op.results))
    return active


def _of_one_op(whole: Example, op: Op, active: set[Value]) -> Iterator[Disagreement]:
    operands = [whole.values[x] for x in op.operands]
    if not all(whole.values[x].size for x in (*op.operands, *op.results)):
        return  # Many of eager's kernels abort on these.
    program, rng = _alone(whole, op), np.random.default_rng(0)
    alone, wanted = program.body.ops()[-1], [i for i, x in enumerate(op.operands) if x in active]
    outputs = range(len(op.results) if op.spec.results[0].is_list else 1)
    types = program.output_types
    seeds = {i: np.asarray(rng.standard_normal(types[i].shape), types[i].dtype) for i in outputs}

    def at(point: Arrays) -> list[Array]:
        return list((dict(enumerate(operands)) | dict(zip(wanted, point, strict=True))).values())

    def gradients_at(point: Arrays, seeds: Seeds) -> list[Array]:
        return run_op_backward(alone, at(point), wanted, list(seeds.values()))

    def results_at(point: Arrays) -> dict[int, Array]:
        try:
            wide = [x.astype(FLOAT64) if x.dtype.kind == "f" else x for x in at(point)]
            results = run_op(alone, alone.attributes, wide, None)
        except Error:
            results = run_op(alone, alone.attributes, at(point), None)
        return dict(zip(outputs, results, strict=False))

    truth = Truth([operands[index] for index in wanted], seeds, gradients_at, results_at)
    rule, inputs = backward_graph(program, outputs, wanted, ()), [*operands, *seeds.values()]
    values = interpret(rule, inputs)
    actual = [values[x] for x in rule.outputs]
    ports = [name for name, group in op.named_operands.items() for _ in group]
    for index, found in zip(wanted, truth.compare(actual), strict=True):
        if found.problem:
            localisation = Localisation(
                "eager" if truth.is_refuted_by(actual) else "rule",
                f"gradient of its operand '{ports[index]}' {found.problem}",
                PlacedOp(op.name, op.source),
                is_backward=True,
            )
            yield Disagreement(localisation, program, inputs, truth.gradients)
            return


def _alone(whole: Example, op: Op) -> Graph:
    """It has an input for each operand. A number stays a number, since a rule may look at it."""

    def types(values: Iterable[Value]) -> list[TensorType]:
        return [TensorType.of(whole.values[x]) for x in values]

    builder = Builder(Region(types(op.operands)), source=op.source)
    operands = [
        builder.clone(number, {}).result
        if (number := x.produced_by("constant")) and not x.type.rank
        else given
        for x, given in zip(op.operands, builder.region.inputs, strict=True)
    ]
    attributes = attributes_at(op, whole.sizes)
    copy = builder.unchecked(op.name, operands, types(op.results), attributes, op.segments)
    builder.region.outputs = copy.results
    return Graph({MAIN: builder.region})
