"""What a trace gives, and whether two traces are one program."""

from __future__ import annotations

import hashlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import zip_longest

import numpy as np

from oneflow_iree.ir import Graph
from oneflow_iree.ir.records import Listing, OpRecord, listing_of
from oneflow_iree.support.errors import Diagnostic
from oneflow_iree.support.trees import TreeSpec

# OneFlow picks the first of each pair where two shapes happen to be equal.
OF_EQUAL_SHAPES = {
    "add_n": "broadcast_add",
    "pow": "broadcast_pow",
    "batch_matmul": "broadcast_matmul",
    "elementwise_maximum": "broadcast_maximum",
    "elementwise_minimum": "broadcast_minimum",
}


@dataclass(frozen=True)
class Trace:
    program: Graph
    outputs: TreeSpec
    module_weights: frozenset[str]
    """The variables that are a module's own tensors, whose names mean the same in every trace."""
    notices: Mapping[str, str]
    """Which of `nesting.MANNERS` the program may depend on, and where."""
    has_trainable_weights: bool


def first_difference(first: Trace, second: Trace) -> Diagnostic | None:
    """What they require of dynamic sizes is left out."""
    ours, theirs = listing_of(first.program), listing_of(second.program)
    for own, other in zip_longest(_steps(ours), _steps(theirs)):
        op = (own or other)[0]
        name = op.attributes["op_name"] if op.name == "variable" else ""
        is_made = name in ours.weights and name not in first.module_weights
        if not (own and other and own[1] == other[1]) or (
            is_made and not np.array_equal(ours.weights[name], theirs.weights[name], equal_nan=True)
        ):
            return Diagnostic(f"'oneflow.{op.name}' differs", op.source)
    return None if first.outputs == second.outputs else Diagnostic("the results differ")


def summary(trace: Trace) -> object:
    """It is equal for two traces of one program, in any process."""
    listing = listing_of(trace.program)
    made = [x.tobytes() for name, x in listing.weights.items() if name not in trace.module_weights]
    return [step for _, step in _steps(listing)], [hashlib.sha256(x).digest() for x in made]


def _steps(listing: Listing) -> Iterator[tuple[OpRecord, str]]:
    """Each op, and all that it does in a form that has no names of values."""
    numbers = {name: index for index, name in enumerate(listing.inputs)}
    ops = [op for op in listing.ops if op.name != "require_size"]
    for op in (*ops, OpRecord("return", tuple(listing.outputs), ())):
        operands = [numbers[name] for name in op.operands]
        types = [listing.types[name] for name in op.results]
        yield op, repr((OF_EQUAL_SHAPES.get(op.name, op.name), operands, op.attributes, types))
        for name in op.results:
            numbers[name] = len(numbers)
