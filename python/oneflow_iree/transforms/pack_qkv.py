"""Packs the linear layers that share an input into one.

The packed weight and bias are written as concatenations, which `fold-constants` computes.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from oneflow_iree.ir import Graph, Op, Value
from oneflow_iree.transforms.matching import addends, is_fusible, spans
from oneflow_iree.transforms.registry import Pass, Stage
from oneflow_iree.transforms.rewrite import Rewriter, is_constant

PASS = Pass(
    "pack-qkv",
    "Merge matmuls by weights that share an input, with their biases, into one projection.",
    (Stage.FUSION, 10),
    optional=True,
)


@dataclass(frozen=True)
class _Layer:
    matmul: Op
    bias: Value | None
    last: Op

    @property
    def weight(self) -> Value:
        return self.matmul.operands[1]

    @property
    def width(self) -> int:
        return self.matmul.result.type.shape[-1]


@PASS.rule("matmul")
def pack_projections(rewriter: Rewriter) -> None:
    if layers := rewriter.once(_groups).get(rewriter.op):
        _pack(rewriter, layers)


def _groups(graph: Graph) -> dict[Op, list[_Layer]]:
    """The layers that can be packed together, by the matmul of the first."""
    groups: dict[object, list[_Layer]] = {}
    for op in filter(_is_linear, graph.ops()):
        key = (op.operands[0], op.attributes["transpose_b"], op.attributes["alpha"])
        groups.setdefault(key, []).append(_with_bias(op))
    return {layers[0].matmul: layers for layers in groups.values() if len(layers) > 1}


def _is_linear(op: Op) -> bool:
    if op.name != "matmul" or op.attributes["transpose_a"]:
        return False
    weight = op.operands[1]
    is_matrix = weight.type.rank == 2 and weight.type.is_static
    return is_matrix and is_constant(weight) and is_fusible(weight) and is_fusible(op.result)


def _with_bias(matmul: Op) -> _Layer:
    user = matmul.result.only_user
    for x, bias in addends(user):
        if user and x == matmul.result and is_constant(bias) and spans(bias, x.type.sizes[-1:]):
            return _Layer(matmul, bias, user)
    return _Layer(matmul, None, matmul)


def _pack(rewriter: Rewriter, layers: Sequence[_Layer]) -> None:
    # Blocks that share their weights, as ALBERT's do, share the packed ones too.
    joined: dict[object, Value] = rewriter.memo
    first, width = rewriter.op, sum(layer.width for layer in layers)
    packed_type = first.result.type.with_shape(*first.result.type.sizes[:-1], width)
    axis = 0 if first.attributes["transpose_b"] else 1
    key = (axis, *((layer.weight, layer.bias) for layer in layers))
    if key not in joined:
        joined[key] = _concat(rewriter, [_again(rewriter, x.weight) for x in layers], axis)
    packed = rewriter.clone(first, [first.operands[0], joined[key]], [packed_type]).result
    if any(layer.bias for layer in layers):
        if ("bias", key) not in joined:
            joined["bias", key] = _concat(rewriter, [_bias_of(rewriter, x) for x in layers], 0)
        packed = rewriter.add("add", [packed, joined["bias", key]], packed_type)
    start = 0
    for layer in layers:
        last, bounds = rewriter.at(layer.last), {"start": start, "length": layer.width}
        result = layer.last.result.type
        last.replace(last.add("narrow", [packed], result, dim=result.rank - 1, **bounds))
        start += layer.width


def _bias_of(rewriter: Rewriter, layer: _Layer) -> Value:
    if layer.bias:
        return rewriter.reshape(_again(rewriter, layer.bias), [layer.width])
    vector = layer.weight.type.with_shape(layer.width)
    return rewriter.add("constant", [], vector, shape=vector.shape, dtype=vector.dtype)


def _again(rewriter: Rewriter, weight: Value) -> Value:
    """A later layer's weight is defined after the first layer, where it is now needed."""
    assert weight.producer
    return rewriter.clone(weight.producer, [], [weight.type]).result


def _concat(rewriter: Rewriter, parts: Sequence[Value], axis: int) -> Value:
    shape = list(parts[0].type.shape)
    shape[axis] = sum(part.type.shape[axis] for part in parts)
    return rewriter.add("concat", parts, parts[0].type.with_shape(*shape), axis=axis)
