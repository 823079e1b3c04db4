"""The programs that are one small edit away from a given one, which is canonical and static."""

import re
from dataclasses import dataclass
from functools import partial

import numpy as np

from oneflow_iree import Error
from oneflow_iree.ir import Builder, Graph, Trait, Value
from oneflow_iree.ir.types import FLOAT16, FLOAT32, FLOAT64, TensorType

ALIKE = (
    ("add", "sub", "mul", "div"),
    ("relu", "square", "tanh", "erf", "sigmoid", "silu", "gelu"),
    ("sqrt", "rsqrt", "exp", "reciprocal"),
    ("softmax", "log_softmax"),
    ("where_scalar_x", "where_scalar_y"),
    ("broadcast_less_equal", "broadcast_less", "broadcast_equal"),
)
"""An op gives way to those beside it in its row."""


@dataclass
class Program:
    graph: Graph
    inputs: list

    def copy(self):
        return Program(self.graph.copy(), list(self.inputs))

    def array_like(self, value):
        """Its values, or if it is computed, others. None for indices, which must be in range."""
        if not (op := value.producer):
            return self.inputs[self.graph.inputs.index(value)]
        if op.has(Trait.VARIABLE):
            return self.graph.weights[op.attributes["op_name"]]
        return np.ones(value.type.shape, value.type.dtype) if value.type.dtype.kind == "f" else None


def edited(program):
    """Each valid one, with what was done to it."""
    ops = program.graph.body.ops()
    edits = [
        (f"op {index} ({op.name}) {label}", index, edit)
        for index, op in enumerate(ops)
        if op.results and not op.regions and not op.has(Trait.VARIABLE)
        for label, edit in edits_of(op, program)
    ]
    edits += [(f"all is {dtype}", 0, partial(convert, dtype)) for dtype in (FLOAT16, FLOAT64)]
    for label, index, edit in edits:
        copy = program.copy()
        try:
            edit(copy, copy.graph.body.ops()[index])
            infer_types(copy.graph)
        except Error:
            continue
        yield label, copy


def infer_types(graph):
    graph.check()
    for op in (x for x in graph.body.ops() if not x.has(Trait.VARIABLE)):
        for result, found in zip(op.results, op.infer().types, strict=False):
            result.type = found
    graph.check()
    graph.verify()
    graph.remove_dead_code()


def edits_of(op, program):
    for name, value in other_attributes(op):
        yield f"has {name} = {value}", partial(set_attribute, name, value)
    for row in (row for row in ALIKE if op.name in row):
        place = row.index(op.name)
        for name in dict.fromkeys((row[place - 1], row[(place + 1) % len(row)])):
            yield f"is {name}", partial(rename, name)
    if op.operands and None not in op.result.users:
        yield "is an output too", expose
    if op.name == "conv" and len(op.operands) == 2:
        bias = np.linspace(-1, 1, op.operands[1].type.shape[0], dtype=op.result.type.dtype)
        yield "has a bias operand", partial(give, bias, True, 2)
        yield "has a bias operand from a new input", partial(give, bias, False, 2)
    if len(set(op.operands[:2])) == 2:
        yield "has its operands swapped", swap_operands
    for index, operand in enumerate(op.operands):
        for label, edit in edits_of_operand(op, operand, program.array_like(operand)):
            yield f"has operand {index} {label}", partial(edit, index)


def other_attributes(op):
    # An op with a number has one place for an integer and one for a float, and flags to choose.
    is_float = op.attributes.get("is_floating_value", op.attributes.get("has_float_operand"))
    unread = () if is_float is None else ("int" if is_float else "float", "is_", "has_", "shape")
    for name, value in op.attributes.items():
        if not name.startswith(unread):
            yield from ((name, other) for other in others(value, op.spec.attributes[name]))


def others(value, kind):
    match value:
        case bool():
            return [not value]
        case int():
            return [value - 1, value + 1]
        case float():
            return [value * 1.5, -value] if value else [0.25]
        case str():
            return [x for x in re.findall(r'"(\w+)"', kind.description) if x != value]
        case tuple():
            places = range(len(value))
            moved = (
                (*value[:i], x, *value[i + 1 :]) for i in places for x in others(value[i], kind)
            )
            swapped = (
                (*value[: i - 1], value[i], value[i - 1], *value[i + 1 :]) for i in places[1:]
            )
            return [x for x in dict.fromkeys((*moved, *swapped, value[1:])) if x != value]
    return []


def edits_of_operand(op, operand, array):
    shape = operand.type.shape
    for axis in range(1, len(shape)):
        if shape[axis - 1] == shape[axis] > 1:
            yield f"with axes {axis - 1} and {axis} swapped", partial(transpose, axis)
    if array is None or (len(op.operands) == 1 and operand.has_one_use):
        return
    is_weight = operand.produced_by("variable", "constant") is not None
    if is_weight or not operand.has_one_use:
        yield "from a new input", partial(give, disturbed(array), False)
    if len(op.operands) > 1 and (is_weight or not operand.producer):
        if not is_weight:
            yield "from a weight", partial(give, array, True)
        if array.dtype == FLOAT32:
            yield "in float16", partial(give, array.astype(FLOAT16), is_weight)
        for other in other_shapes(shape, op.result.type.shape):
            resized = disturbed(np.resize(array, other))
            yield f"of shape {list(other)}", partial(give, resized, is_weight)


def other_shapes(own, result):
    """Those that may broadcast in another way."""
    thinned = ((*own[:axis], 1, *own[axis + 1 :]) for axis in range(len(own)))
    grown = (*own, 1), (2, *own), (*[1] * len(result), *own[-1:]), result
    return [x for x in dict.fromkeys((*thinned, *grown, own[:-1], result[-1:])) if x != own]


def disturbed(array):
    """Other values, which stay in the domain of whatever reads them."""
    rng = np.random.default_rng(0)
    if array.dtype.kind != "f":
        return rng.permutation(array.ravel()).reshape(array.shape)
    return np.asarray(array * rng.uniform(0.5, 1, array.shape), array.dtype)


def set_attribute(name, value, _, op):
    op.attributes[name] = value


def rename(name, _, op):
    op.name = name


def expose(program, op):
    program.graph.body.outputs += [op.result]


def swap_operands(_, op):
    first, second, *rest = op.operands
    op.operands = [second, first, *rest]


def set_operand(op, index, value):
    op.operands = [*op.operands[:index], value, *op.operands[index + 1 :]]


def give(array, as_weight, index, program, op):
    if as_weight:
        program.graph.weights["edited"] = array
        value = Builder.in_front_of(op).add("variable", [], TensorType.of(array), op_name="edited")
    else:
        program.graph.body.inputs.append(value := Value(TensorType.of(array)))
        program.inputs.append(array)
    set_operand(op, index, value)


def transpose(axis, index, _, op):
    order = list(range((operand := op.operands[index]).type.rank))
    order[axis - 1 : axis + 1] = axis, axis - 1
    set_operand(op, index, Builder.in_front_of(op).add("transpose", [operand], perm=tuple(order)))


def convert(dtype, program, _):
    def converted(array):
        return array.astype(dtype) if array.dtype == FLOAT32 else array

    graph, program.inputs = program.graph, list(map(converted, program.inputs))
    graph.weights = {name: converted(x) for name, x in graph.weights.items()}
    for value, array in zip(graph.inputs, program.inputs, strict=True):
        value.type = TensorType.of(array)
    for op in graph.body.ops():
        if op.has(Trait.VARIABLE):
            op.result.type = TensorType.of(graph.weights[op.attributes["op_name"]])
        elif op.attributes.get("dtype") == FLOAT32:
            op.attributes["dtype"] = dtype
