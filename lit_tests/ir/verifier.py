# The type rules are the verifier: each op of the lowering's tests is changed in many small ways,
# and a change that its rule lets through must not trouble its lowering.
# REQUIRES: slow
# RUN: %pytest %s
import re
from pathlib import Path

import pytest

import oneflow_iree.ops  # noqa: F401
from oneflow_iree import Error
from oneflow_iree.ir import Builder, Graph, Region, Trait, Value
from oneflow_iree.ir.parser import parse_graphs
from oneflow_iree.ir.spec import OPS
from oneflow_iree.lowering import lower
from oneflow_iree.transforms import canonical

# A well-typed op may still be beyond what we lower.
UNSUPPORTED = re.compile("does not support|does not give|needs an int, a|division by zero")


def examples():
    found = {}
    for path in sorted((Path(__file__).parents[1] / "lowering").glob("*.mlir")):
        text = path.read_text()
        names = set(re.findall(r'"oneflow\.(\w+)"', text))
        if "expected-error" in text or not names <= OPS.keys():
            continue
        for part in text.split("// -----"):
            for op in (op for graph in parse_graphs(part, path.name) for op in graph.ops()):
                types = [x.type for x in (*op.operands, *op.results)]
                is_plain = op.results and not op.regions and not op.has(Trait.VARIABLE)
                if is_plain and all(x.is_static and not x.is_empty for x in types):
                    found.setdefault(op.name, op)
    return found


def other_types(x):
    yield from (x.with_dtype(dtype) for dtype in ("float64", "int32") if dtype != x.dtype)
    yield from (x.with_shape(*shape) for shape in ((), x.shape[1:], (1, *x.shape), (*x.shape, 2)))
    for axis, size in enumerate(x.shape):
        yield x.with_shape(*x.shape[:axis], size + 1, *x.shape[axis + 1 :])


def other_values(value):
    if type(value) is int:
        yield from (-9, 0, 9)
    elif type(value) is tuple and value:
        yield from (value[1:], (*value, value[-1]))
        yield from ((*value[:-1], other) for other in other_values(value[-1]))


def mutants(op):
    types = [x.type for x in op.operands]
    for index, x in enumerate(types):
        for other in other_types(x):
            yield [*types[:index], other, *types[index + 1 :]], op.attributes
    yield [x.with_dtype("int32") for x in types], op.attributes
    for name, value in op.attributes.items():
        for other in other_values(value):
            yield types, op.attributes | {name: other}


def well_typed(op, types, attributes):
    """None if the op's declaration or its type rule refuses it."""
    region = Region(types)
    made = Builder(region).unchecked(op.name, region.inputs, (), attributes, op.segments)
    try:
        made.complete()
        found = made.infer().types
    except Error as error:
        if error.__cause__:  # The rule crashed.
            raise
        return None
    made.results = [Value(x, made) for x in found[: len(op.results)]]
    region.outputs = made.results[:1]
    return Graph({"main": region})


@pytest.mark.parametrize("op", examples().values(), ids=lambda op: op.name)
def test_what_the_rule_accepts_is_lowered(op):
    refused = []
    for graph in filter(None, (well_typed(op, *mutant) for mutant in mutants(op))):
        try:
            lower([canonical(graph)])
        except Error as error:
            if not UNSUPPORTED.search(str(error)):
                refused.append(f"{error}\n{graph.text()}")
    assert not refused, "\n".join(refused)
