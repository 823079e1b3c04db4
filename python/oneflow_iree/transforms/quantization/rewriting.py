"""The graphs that are made from a float one: in int8, with a switch for each layer, and with each
layer's inputs as outputs."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from oneflow_iree.ir import Builder, Graph, Op, Value
from oneflow_iree.ir.types import BOOL, FLOAT32, INT8, INT32, Array, TensorType
from oneflow_iree.ops.canonical import add_number
from oneflow_iree.ops.pooling import ADAPTIVE_AVERAGE_POOLS, AVERAGE_POOLS, MAX_POOLS
from oneflow_iree.transforms.quantization.layers import Layer, summed_axis, unused_name
from oneflow_iree.transforms.quantization.plans import Plan

_MOST_LOST = 0.1
"""Of the norm of one sample, beyond the limits."""

# Short of overflow, these give finite results for finite operands.
_STAY_FINITE = frozenset(
    {
        *("matmul", "conv", *MAX_POOLS, *AVERAGE_POOLS, *ADAPTIVE_AVERAGE_POOLS),
        *("add", "sub", "mul", "reduce"),
        *("relu", "gelu", "silu", "tanh", "sigmoid", "hardtanh", "hardswish", "hardsigmoid"),
        *("reshape", "expand_dims", "squeeze", "transpose", "slice", "narrow", "concat", "softmax"),
    }
)


def in_int8(graph: Graph, layers: Sequence[Layer], plans: Mapping[str, Plan]) -> Graph:
    """A copy with each planned layer in int8, behind a check of its input's range."""
    writer = _Writer(graph.copy())
    finite: set[Value] = set()
    for op, layer in _planned(graph, writer.graph, layers, plans):
        results = op.results
        if layer:
            results = [writer.write(op, layer, plans[layer.name], finite)]
            is_finite = finite.issuperset(op.operands[2:])
            _replace(op, *results)
        elif op.name == "variable":
            is_finite = bool(np.isfinite(graph.weights[op.attributes["op_name"]]).all())
        else:
            is_finite = op.name in _STAY_FINITE and finite.issuperset(op.operands)
        if is_finite:
            finite.update(results)
    writer.graph.remove_dead_code()
    return writer.graph


def with_switches(
    graph: Graph, layers: Sequence[Layer], plans: Mapping[str, Plan]
) -> tuple[Graph, list[str]]:
    """A copy that computes each planned layer both ways, with an input that is True for int8.

    Each op adds two outputs, the sums of squares of its error and of its float result. The list
    names the layer of each such pair.
    """
    writer = _Writer(graph.copy())
    switches = {name: Value(TensorType((), BOOL)) for name in plans}
    measured, totals = [], []
    for op, layer in _planned(graph, writer.graph, layers, plans):
        if layer:
            builder, result = Builder.in_front_of(op), op.result.type
            exact = builder.clone(op, {}).result
            rough = writer.write(op, layer, plans[layer.name], None)
            for x in (builder.add("sub", [rough, exact], result), exact):
                squares = builder.add("square", [x], result)
                totals.append(
                    builder.add("reduce", [squares], kind="sum", axis=tuple(range(result.rank)))
                )
            measured.append(layer.name)
            _replace(op, builder.add("where", [switches[layer.name], rough, exact], result))
    writer.graph.body.inputs += switches.values()
    writer.graph.body.outputs += totals
    writer.graph.remove_dead_code()
    return writer.graph, measured


def with_probes(graph: Graph, layers: Sequence[Layer]) -> tuple[Graph, list[tuple[str, int, int]]]:
    """A copy whose outputs are the layers' activations, with their channels last.

    The list has each layer's name, the number of one of its activations, and that output's index.
    """
    probed = graph.copy()
    copies = dict(zip(graph.values(), probed.values(), strict=True))
    positions: dict[tuple[Value, int], int] = {}
    probes = []
    for layer in (layer for layer in layers if not layer.obstacle):
        for activation, operand in enumerate(layer.activations):
            for op in layer.ops:
                key = (op.operands[operand], summed_axis(op, operand) if layer.weight else -1)
                probes.append((layer.name, activation, positions.setdefault(key, len(positions))))

    def with_axis_last(x: Value, axis: int) -> Value:
        order = list(range(x.type.rank))
        order.append(order.pop(axis))
        return Builder(probed.body).add("transpose", [copies[x]], perm=tuple(order))

    probed.body.outputs = [with_axis_last(*key) for key in positions]
    probed.remove_dead_code()
    return probed, probes


def _planned(
    graph: Graph, copy: Graph, layers: Sequence[Layer], plans: Mapping[str, Plan]
) -> Iterator[tuple[Op, Layer | None]]:
    """Each op of the copy, with its layer if it is to be in int8."""
    chosen = {op: x for x in layers if x.name in plans and not x.obstacle for op in x.ops}
    for original, op in zip(graph.ops(), copy.ops(), strict=True):
        yield op, None if any(x.type.is_empty for x in op.operands) else chosen.get(original)


def _replace(op: Op, result: Value) -> None:
    op.result.replace_with(result)
    op.erase()


class _Writer:
    """Writes matmuls and convolutions in int8, from float32 inputs to a float32 result."""

    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self._taken = set(graph.weights)
        self._variables: dict[object, Value] = {}

    def write(self, op: Op, layer: Layer, plan: Plan, finite: set[Value] | None) -> Value:
        """In front of `op`. Its inputs are checked and join `finite`, unless that is None."""
        self._op, self._layer, self._plan = op, layer, plan
        self._add = Builder.in_front_of(op).add
        integers = []
        for operand, grid, limits in zip(layer.activations, plan.grids, plan.limits, strict=True):
            x = scaled = op.operands[operand]
            inverse = _along(1 / grid.steps, summed_axis(op, operand), x.type.rank)
            multiplier = self._floats(f"multiplier{operand}", inverse)
            check_finite = finite is not None and x not in finite
            if finite is not None:
                checks = {"low": limits[0], "high": limits[1], "check_finite": check_finite}
                scaled = self._map("check_range", x, multiplier, share=_MOST_LOST, **checks)
                check_finite = False
            given = {"zero_point": grid.zero_point, "check_finite": check_finite}
            int8 = x.type.with_dtype(INT8)
            integers.append(self._add("quantize", [scaled, multiplier], int8, **given))
            if finite is not None:
                finite.add(x)
        if layer.weight is None:
            return self._matmul(*integers)
        if layer.weight.is_kernel:
            return self._convolution(*integers)
        return self._linear(integers[0], is_weight_first=not layer.weight.operand)

    def _matmul(self, a: Value, b: Value) -> Value:
        transposes = {name: self._op.attributes[name] for name in ("transpose_a", "transpose_b")}
        sums = self._sums("integer_matmul", a, b, **transposes)
        if zero_point := self._plan.grids[0].zero_point:
            widened = self._add("cast", [b], dtype=FLOAT32)
            axis = summed_axis(self._op, 1) % b.type.rank
            totals = self._add("reduce", [widened], kind="sum", axis=(axis,))
            factor = add_number(Builder.in_front_of(self._op), float(-zero_point), like=totals)
            shift = self._map("mul", totals, factor)
            *batch, columns = shift.type.sizes
            shape = (*batch, 1, columns)
            row = self._add("reshape", [shift], shift.type.with_shape(*shape), shape=shape)
            sums = self._map("add", sums, row)
        return self._map("mul", sums, self._floats("scale", self._plan.scale))

    def _linear(self, x: Value, is_weight_first: bool) -> Value:
        assert self._plan.weight is not None
        weight, attributes = self._variable("int8", self._plan.weight), self._op.attributes
        *batch, outputs, _ = self._plan.weight.shape
        if is_weight_first:
            sums = self._sums("integer_matmul", weight, x, transpose_b=attributes["transpose_b"])
            return self._rescaled(sums, [*batch, outputs, 1])
        transposes = {"transpose_a": attributes["transpose_a"], "transpose_b": True}
        sums = self._sums("integer_matmul", x, weight, **transposes)
        return self._rescaled(sums, [*batch, 1, outputs] if batch else [outputs])

    def _convolution(self, x: Value) -> Value:
        op, plan = self._op, self._plan
        assert plan.weight is not None
        axis, padding, rank = summed_axis(op, 0), op.attributes["padding_before"], x.type.rank
        if any(padding):  # with the integer that stands for 0
            amounts = (0, *padding, 0) if axis == -1 else (0, 0, *padding)
            sides = {"padding_before": amounts, "padding_after": amounts}
            x = self._add("pad", [x], **sides, integral_constant_value=plan.grids[0].zero_point)
        weight = self._variable("int8", np.moveaxis(plan.weight, -1, axis))
        attributes = op.attributes | {"padding_before": (0,) * len(padding)}
        sums = self._sums("integer_conv", x, weight, **attributes)
        shape = _along(plan.scale, axis, rank).shape
        variable = op.operands[2].produced_by("variable") if op.operands[2:] else None
        if variable:  # It joins the offset, which saves the kernel an addition.
            return self._rescaled(sums, shape, variable.attributes["op_name"])
        result = self._rescaled(sums, shape)
        for bias in op.operands[2:]:
            result = self._map("add", result, self._add("reshape", [bias], shape=shape))
        return result

    def _sums(self, name: str, a: Value, b: Value, /, **attributes: Any) -> Value:
        result = self._op.result.type
        sums = self._add(name, [a, b], result.with_dtype(INT32), **attributes)
        return self._add("cast", [sums], result, dtype=FLOAT32)

    def _rescaled(self, sums: Value, shape: Sequence[int], bias: str = "") -> Value:
        assert self._plan.offset is not None
        scale = self._floats("scale", self._plan.scale.reshape(shape))
        offsets = self._plan.offset + (self.graph.weights[bias] if bias else 0)
        offset = self._floats(f"offset{bias and '+'}{bias}", offsets.reshape(shape))
        return self._map("add", self._map("mul", sums, scale), offset)

    def _map(self, name: str, x: Value, /, *others: Value, **attributes: Any) -> Value:
        """An op whose result has the type of its first operand."""
        return self._add(name, [x, *others], x.type, **attributes)

    def _floats(self, role: str, values: Array) -> Value:
        return self._variable(role, np.asarray(values, FLOAT32))

    def _variable(self, role: str, array: Array) -> Value:
        """The same role and shape give the same variable, so a reused layer is stored once."""
        stem = f"{self._layer.name}#{role}"
        if (key := (stem, array.shape)) not in self._variables:
            name = unused_name(stem, self._taken)
            self.graph.weights[name] = array
            self._variables[key] = self._add("variable", [], TensorType.of(array), op_name=name)
        return self._variables[key]


def _along(values: Array, axis: int, rank: int) -> Array:
    """One value, or a vector shaped to broadcast along an axis."""
    return values.reshape(-1, *[1] * (rank - 1 - axis % rank)) if values.ndim else values
