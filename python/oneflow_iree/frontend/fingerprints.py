"""Tells whether two calls of a program compute the same from their inputs."""

from __future__ import annotations

import functools
import hashlib
from collections.abc import Container, Iterator
from dataclasses import dataclass, field

from oneflow_iree.frontend.framework import to_array
from oneflow_iree.frontend.recording import Recorder
from oneflow_iree.ir.types import TensorType
from oneflow_iree.support.errors import Source
from oneflow_iree.support.trees import TreeSpec


@dataclass(frozen=True)
class Fingerprint:
    digest: bytes
    steps: dict[bytes, Source] = field(compare=False, default_factory=dict)

    def departure_from(self, other: Fingerprint) -> Source:
        """The first line that computes something which the other call does not."""
        new = (source for step, source in self.steps.items() if step not in other.steps)
        lost = (source for step, source in other.steps.items() if step not in self.steps)
        return next((x for x in (*new, *lost, *self.steps.values()) if x.file), Source())


def fingerprints(recorder: Recorder, lasting: Container[int]) -> Iterator[Fingerprint]:
    """One for each call. A tensor whose id is in `lasting` counts by that, any other by value."""
    listing, tensors = recorder.listing()
    makers = {name: index for index, op in enumerate(listing.ops) for name in op.results}
    outputs = iter(listing.outputs)

    @functools.cache
    def settings(index: int) -> str:
        op = listing.ops[index]
        if op.name != "variable":
            return repr(sorted(op.attributes.items()))
        if id(tensor := tensors[op.attributes["op_name"]]) in lasting:
            return str(id(tensor))
        array = to_array(tensor)
        return f"{TensorType.of(array)} {hashlib.sha256(array.tobytes()).hexdigest()}"

    for positions, structure in recorder.calls:
        own = [next(outputs) for _ in structure.paths("")]
        values = {name: _digest(name) for name in listing.inputs}
        values |= {listing.inputs[x]: _digest(x - positions.start) for x in positions}
        needed, pending = set(), list(own)
        while pending:
            if (maker := makers.get(pending.pop())) is not None and maker not in needed:
                needed.add(maker)
                pending += listing.ops[maker].operands
        steps = {}
        for index in sorted(needed):
            op = listing.ops[index]
            step = _digest(op.name, settings(index), [values[name] for name in op.operands])
            steps[step] = op.source
            values.update((name, _digest(step, place)) for place, name in enumerate(op.results))
        yield Fingerprint(_digest(_outline(structure), [values[name] for name in own]), steps)


def _outline(structure: TreeSpec) -> object:
    constant = repr(structure.value) if structure.kind == "constant" else ""
    return structure.kind, structure.keys, constant, list(map(_outline, structure.children))


def _digest(*parts: object) -> bytes:
    return hashlib.blake2b(repr(parts).encode(), digest_size=16).digest()
