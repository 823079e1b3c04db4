"""Simpler versions of an example's branches and loops.

First a region is tried without its op. A failure that needs the op keeps it, with less inside.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial

import numpy as np

from oneflow_iree.checks.example import Example
from oneflow_iree.ir import Builder, Graph, Op, Region, Trait, Value
from oneflow_iree.ir.types import Array, TensorType
from oneflow_iree.support.errors import Error

_FIRST_RUNS, _LAST_RUNS = 4, 2
_RUNS_BETWEEN = 4

_Edit = Callable[[Graph, Op], bool]
"""Changes a copy of the graph at a copy of the op. False if it does not apply there."""


def one_run_alone(example: Example) -> Iterator[Example]:
    """The branch that was taken, or one test or step of a loop."""
    for op in (x for x in example.ops if x.regions):
        if not example.is_from_eager:
            yield from (_made_up_run(example, region) for region in op.regions)
            continue
        runs = [x for x in example.runs_inside(op) if x.ops]
        spread = runs[:: len(runs) // _RUNS_BETWEEN + 1]
        yield from (*runs[:_FIRST_RUNS], *runs[-_LAST_RUNS:], *spread)


def with_fewer_values_passed(example: Example) -> Iterator[Example]:
    for op in (x for x in example.graph.ops() if x.regions):
        edits = [partial(_drop_result, i) for i, x in enumerate(op.results) if not x.is_used]
        edits += [partial(_drop_operand, i) for i in range(op.name == "cond", len(op.operands))]
        for edit in edits:
            yield from _edited(example, op, edit)


def with_fewer_inner_ops(example: Example) -> Iterator[Example]:
    """An op gives way to an earlier value of its type, or to a constant. The last go first."""
    graph = example.graph
    for op in reversed(graph.ops()):
        if op.parent is not graph.body and not op.has(Trait.VARIABLE):
            yield from _edited(example, op, _bypass)
            arrays = [example.values.get(x) for x in op.results]
            yield from _edited(example, op, partial(_freeze, arrays))


def retype(graph: Graph, inputs: Sequence[TensorType]) -> None:
    """After its inputs or weights have changed size. Eager cannot tell the types of a branch that
    it does not take, nor the formulas of sizes, so they come from the type rules."""

    def visit(region: Region, types: Sequence[TensorType]) -> None:
        for value, new in zip(region.inputs, types, strict=True):
            value.type = new
        for op in region.ops():
            for inner in op.regions:
                visit(inner, _passed_in(op))
            if op.has(Trait.VARIABLE):
                op.result.type = TensorType.of(graph.weights[op.attributes["op_name"]])
                continue
            for value, new in zip(op.results, op.infer().types, strict=False):
                value.type = new

    visit(graph.body, inputs)


def _passed_in(op: Op) -> list[TensorType]:
    types = [x.type for x in op.operands[op.name == "cond" :]]
    if op.name == "scan":
        rows = slice(op.attributes["carried"], op.attributes["carried"] + op.attributes["scanned"])
        types[rows] = (x.with_shape(*x.sizes[1:]) for x in types[rows])
    return types


def _made_up_run(example: Example, region: Region) -> Example:
    return example.subgraph(region.inputs, region.ops(), region.outputs)


def _edited(example: Example, op: Op, edit: _Edit) -> Iterator[Example]:
    graph = example.graph.copy()
    values = dict(zip(graph.values(), map(example.values.get, example.graph.values()), strict=True))
    if not edit(graph, graph.ops()[example.graph.ops().index(op)]):
        return
    graph.remove_dead_code()
    if example.is_from_eager:
        with suppress(Error):
            graph.verify()
            yield Example.of(graph, example.inputs, example.most_steps)
    else:
        known = {x: array for x, array in values.items() if array is not None}
        made = Example(graph, known, example.sizes, is_from_eager=False)
        weights = {x.result: graph.weights[x.attributes["op_name"]] for x in made.variables}
        yield made.with_values(weights)


def _drop_result(index: int, graph: Graph, op: Op) -> bool:
    carried = len(op.results) if op.name == "while" else op.attributes.get("carried", 0)
    for region in op.regions[op.name == "while" :]:
        region.outputs = _without(region.outputs, index)
    del op.results[index]
    if op.name == "cond":
        names = {str(size) for x in op.results for size in x.type.formulas}
        op.attributes["defines"] = tuple(x for x in op.defined_sizes if x in names)
    elif index < carried:  # It now stays the same in each step, and those operands come last.
        op.operands = [*_without(op.operands, index), op.operands[index]]
        for region in op.regions:
            region.inputs.append(region.inputs.pop(index))
        if op.name == "scan":
            op.attributes["carried"] -= 1
    return bool(op.results)


def _drop_operand(index: int, graph: Graph, op: Op) -> bool:
    place = index - (op.name == "cond")
    carried = len(op.results) if op.name == "while" else op.attributes.get("carried", 0)
    is_scanned = 0 <= index - carried < op.attributes.get("scanned", 0)
    is_needed = index < carried or (is_scanned and op.attributes["scanned"] == 1)
    if is_needed or any(region.inputs[place].is_used for region in op.regions):
        return False
    op.operands = _without(op.operands, index)
    for region in op.regions:
        del region.inputs[place]
    if is_scanned:
        op.attributes["scanned"] -= 1
    return True


def _bypass(graph: Graph, op: Op) -> bool:
    assert op.parent
    for result in (x for x in op.results if x.is_used):
        others = (x for x in (*op.operands, *op.parent.inputs) if x.type == result.type)
        if (other := next(others, None)) is None:
            return False
        result.replace_with(other)
    op.erase()
    return True


def _freeze(arrays: Sequence[Array | None], graph: Graph, op: Op) -> bool:
    if not (op.operands and op.results and all(x.type.is_static for x in op.results)):
        return False
    for result, array in zip(op.results, arrays, strict=True):
        name, kind = "frozen", result.type
        while name in graph.weights:
            name += "'"
        graph.weights[name] = np.ones(kind.shape, kind.dtype) if array is None else array
        result.replace_with(Builder.in_front_of(op).add("variable", (), kind, op_name=name))
    op.erase()
    return True


def _without(values: Sequence[Value], index: int) -> list[Value]:
    return [*values[:index], *values[index + 1 :]]
