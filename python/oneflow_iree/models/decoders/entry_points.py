"""Traces a decoder's methods, and joins them into one graph over one copy of the weights."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from oneflow_iree.compiler import to_program
from oneflow_iree.ir import Builder, Graph, Op, Region, Role, Trait
from oneflow_iree.ir.types import FLOAT32, INT8, INT64, Array
from oneflow_iree.models.decoders.audio import SAMPLES_OF_A_POSITION
from oneflow_iree.support.errors import Error

_EXAMPLE_COUNT, _EXAMPLE_TOTAL = 7, 13
_LAYER = "decoder.layers.{}."


def generation_graph(decoder: Any) -> Graph:
    """Its entry points are the decoder's `prefill`, `decode` and, for Whisper, `encode`."""
    from oneflow_iree.models.decoders.model import Entry

    if not hasattr((layers := decoder.layers)[0].attention, "cache"):
        raise Error("this decoder has no key-value cache; build it with a context")
    joined = Graph({}, {k: x.numpy().copy() for k, x in Entry(decoder, "").state_dict().items()})

    def add(name: str, *inputs: Array, dynamic: dict[int, dict[int, str]]) -> Region:
        graph = to_program(Entry(decoder, name).eval(), *inputs, dynamic=dynamic)
        # Each trace numbers the tensors that it makes itself from 0.
        made = {x: f"{name}.{x}" for x in graph.variables() if x not in joined.weights}
        for op in (x for x in graph.ops() if _tensor_name(x) in made):
            op.attributes["op_name"] = made[_tensor_name(op)]
        joined.weights |= {new: graph.weights[old] for old, new in made.items()}
        joined.entries[name] = graph.body
        return graph.body

    sequence, total = np.zeros(_EXAMPLE_TOTAL, INT8), {1: {0: "total"}}
    # A trace with symbols is slow, and the layers are all alike. So we trace only the first.
    decoder.layers = layers[:1]
    try:
        ids = np.zeros((1, _EXAMPLE_COUNT), INT64)
        _repeat_layer(add("prefill", ids, sequence, dynamic={0: {1: "count"}} | total), len(layers))
        _repeat_layer(add("decode", ids[:, :1], sequence, dynamic=total), len(layers))
    finally:
        decoder.layers = layers
    if encoder := decoder.config.encoder:
        add("encode", np.zeros((1, encoder.positions * SAMPLES_OF_A_POSITION), FLOAT32), dynamic={})
    # A trace takes a buffer that only another entry point writes to for a constant.
    state = joined.variables(Role.STATE)
    for op in joined.ops():
        if op.name == Role.CONSTANT.value and _tensor_name(op) in state:
            op.name = Role.STATE.value
    joined.check()
    return joined


def _tensor_name(op: Op) -> str:
    """That of the tensor which it reads or updates, if it does."""
    return op.attributes["op_name"] if op.has(Trait.VARIABLE) or op.name == "update_state" else ""


def _repeat_layer(entry: Region, count: int) -> None:
    """Puts copies of the first layer's ops after it, each with the tensors of a later layer."""
    first = _LAYER.format(0)
    own = {
        op: None
        for op in entry.ops()
        if (_tensor_name(op) or f"{op.source.module_path}.").startswith(first)
    }
    (last,) = (x for op in own for x in op.results if any(y not in own for y in x.users))
    given = {x for op in own for x in op.operands if x.producer not in own}
    (start,) = (x for x in given if x.type == last.type)
    later = [op for op in entry.ops() if op not in own and last in op.operands]
    builder, hidden = Builder.in_front_of(later[0]), last
    for path in map(_LAYER.format, range(1, count)):
        copies = {start: hidden}
        for op in own:
            copy = builder.clone(op, copies)
            module_path = f"{op.source.module_path}.".replace(first, path)[:-1]
            copy.source = replace(op.source, module_path=module_path)
            if name := _tensor_name(op):
                copy.attributes["op_name"] = name.replace(first, path)
        hidden = copies[last]
    for op in later:
        op.operands = [hidden if x is last else x for x in op.operands]
