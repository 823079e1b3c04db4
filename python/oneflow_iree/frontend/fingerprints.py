"""Tells whether the calls of one recording all compute the same."""

from __future__ import annotations

import functools
import hashlib
from collections.abc import Container, Iterator
from dataclasses import dataclass, field

from oneflow_iree.frontend.capture.digests import Digests, digest
from oneflow_iree.frontend.framework import to_array
from oneflow_iree.frontend.recorder import Recorder
from oneflow_iree.ir import Op, Region, Value
from oneflow_iree.ir.types import TensorType
from oneflow_iree.ops.random import RANDOM_STATE
from oneflow_iree.support.errors import Source
from oneflow_iree.support.trees import TreeSpec


@dataclass(frozen=True)
class Fingerprint:
    """Equal for two calls that compute the same from their inputs."""

    digest: bytes
    steps: dict[bytes, Source] = field(compare=False, default_factory=dict)

    def departure_from(self, other: Fingerprint) -> Source:
        """The first line that computes something which the other call does not."""
        new = (source for step, source in self.steps.items() if step not in other.steps)
        lost = (source for step, source in other.steps.items() if step not in self.steps)
        return next((x for x in (*new, *lost, *self.steps.values()) if x.file), Source())


def fingerprints(recorder: Recorder, lasting: Container[int]) -> Iterator[Fingerprint]:
    """One for each call. A tensor whose id is in `lasting` counts by that, any other by value."""
    graph, tensors = recorder.graph(lasting)
    order, outputs = {op: index for index, op in enumerate(graph.body.ops())}, iter(graph.outputs)

    @functools.cache
    def identity(name: str) -> object:
        if id(tensor := tensors[name]) in lasting:
            return id(tensor)
        array = to_array(tensor)
        return TensorType.of(array), hashlib.sha256(array.tobytes()).digest()

    def variable(effects: list[Op], op: Op) -> object:
        """What an earlier call drew and kept comes from a key that this call does not update."""
        if (name := op.attributes["op_name"]) != RANDOM_STATE:
            return identity(name)
        update = next(x for x in order if order[x] > order[op] and _is_key_update(x))
        return name, update in effects

    for (positions, structure), effects in zip(recorder.calls, _effects(graph.body), strict=True):
        own = [next(outputs) for _ in structure.paths("")]
        inputs: dict[Value, object] = {x: ("other", i) for i, x in enumerate(graph.inputs)}
        inputs |= {graph.inputs[x]: x - positions.start for x in positions}
        needed, pending = set(effects), [*own, *(x for op in effects for x in op.operands)]
        while pending:
            if (op := pending.pop().producer) and op not in needed:
                needed.add(op)
                pending += op.operands
        digests = Digests(inputs, functools.partial(variable, effects))
        digests.add(sorted(needed, key=order.__getitem__))
        found = [digests.values[x] for x in own], [digests.ops[op] for op in effects]
        steps = {step: op.source for op, step in digests.ops.items()}
        yield Fingerprint(digest(_outline(structure), found), steps)


def _is_key_update(op: Op) -> bool:
    return op.name == "update_state" and op.attributes["op_name"] == RANDOM_STATE


def _effects(body: Region) -> Iterator[list[Op]]:
    """For each call that counts, its ops without results."""
    effects: list[Op] = []
    for op in (x for x in body.ops() if not x.results):
        if op.name != "end_call":
            effects.append(op)
            continue
        if op.attributes["counts"]:
            yield effects
        effects = []


def _outline(structure: TreeSpec) -> object:
    constant = repr(structure.value) if structure.kind == "constant" else ""
    return structure.kind, structure.keys, constant, list(map(_outline, structure.children))
