# Each op of the lowering tests, with one operand of another type, is refused unless that is valid.
# A kernel checks none of its accesses, so a type that slips through reads other memory.
# REQUIRES: oneflow, host-cpu, slow-cases
# RUN: %pytest %s
from contextlib import suppress
from pathlib import Path

import msgspec
import numpy as np
import pytest

from oneflow_iree import Error
from oneflow_iree.compiler import driver
from oneflow_iree.compiler.config import Config
from oneflow_iree.frontend.eager_ops import run_op
from oneflow_iree.ir import Builder, Graph, Region, Trait
from oneflow_iree.ir.parser import parse_graphs
from oneflow_iree.ir.types import FLOAT32, FLOAT64, TensorType
from oneflow_iree.toolchain import find_toolchain

CONFIG = Config(find_toolchain())
LARGEST = 10**5
VALID = msgspec.toml.decode((Path(__file__).parent / "Inputs" / "valid_operands.toml").read_bytes())


def alone(op, types, *, keeps_results=True):
    """The op on operands of these types, or None if it is refused."""
    region, results = Region(types), [x.type for x in op.results]
    new = Builder(region).unchecked(op.name, region.inputs, results, op.attributes, op.segments)
    region.outputs = new.results
    try:
        if not keeps_results:
            for result, found in zip(new.results, new.infer().types, strict=False):
                result.type = found
        new.verify()
        driver.lower([Graph({"main": region})], CONFIG)
    except Error:
        return None
    return new


def is_example(op):
    types = [x.type for x in (*op.operands, *op.results)]
    is_small = all(x.is_static and 0 < x.size < LARGEST for x in types)
    return op.operands and op.results and not op.regions and is_small


def examples():
    """For each op its first use that has each number of operands."""
    found = {}
    for file in sorted((Path(__file__).parents[1] / "lowering").glob("*.mlir")):
        for part in file.read_text().split("// -----"):
            with suppress(Error):
                graphs = [] if "expected-error" in part else parse_graphs(part, file.name)
                for op in filter(is_example, (op for graph in graphs for op in graph.ops())):
                    known, count = found.get(op.name, {}), len(op.operands)
                    if count not in known and alone(op, [x.type for x in op.operands]):
                        found[op.name] = known | {count: op}
    return {name: list(ops.values()) for name, ops in found.items()}


EXAMPLES = examples()


def other_types(x):
    for axis, size in enumerate(x.shape):
        for step in (1, -1)[: 1 + (size > 2)]:
            yield (
                f"axis {axis} {step:+}",
                x.with_shape(*x.shape[:axis], size + step, *x.shape[axis + 1 :]),
            )
    yield "rank +1", x.with_shape(*x.shape, 1)
    if x.rank:
        yield "rank -1", x.with_shape(*x.shape[:-1])
    yield "dtype", x.with_dtype(FLOAT64 if x.dtype == FLOAT32 else FLOAT32)


def misfits(op):
    types = [x.type for x in op.operands]
    ports = [name for name, group in op.named_operands.items() for _ in group]
    for index, (port, own) in enumerate(zip(ports, types, strict=True)):
        for label, other in other_types(own):
            yield f"{port} {label}", [*types[:index], other, *types[index + 1 :]]


def is_so_in_eager(op):
    operands = [np.full(x.type.shape, x.type.dtype.kind == "f", x.type.dtype) for x in op.operands]
    try:
        results = run_op(op, op.attributes, operands, None)
    except Error:
        return False
    return list(map(TensorType.of, results)) == [x.type for x in op.results]


def unconfirmed(op, listed):
    """The changes that we take, and eager does not."""
    is_oneflows = is_so_in_eager(op)
    for label, types in misfits(op):
        is_broadcast = op.has(Trait.ELEMENTWISE) and "dtype" not in label
        new = alone(op, types, keeps_results=not is_oneflows)
        if new and not is_broadcast and (label in listed or not is_so_in_eager(new)):
            yield label


@pytest.mark.parametrize("name", EXAMPLES)
def test_other_operands(name):
    listed = VALID.get(name, [])
    assert {x for op in EXAMPLES[name] for x in unconfirmed(op, listed)} == set(listed)


def test_the_lowering_tests_give_examples():
    assert EXAMPLES.keys() >= {*VALID, "packed_conv", "conv2d", "concat"}
