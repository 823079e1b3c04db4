"""An example of each op, from the lowering tests."""

from contextlib import suppress
from pathlib import Path

import numpy as np

from oneflow_iree import Error
from oneflow_iree.compiler import driver
from oneflow_iree.compiler.config import Config
from oneflow_iree.frontend.eager_ops import run_op
from oneflow_iree.ir import Builder, Graph, Region
from oneflow_iree.ir.parser import parse_graphs
from oneflow_iree.ir.types import TensorType
from oneflow_iree.toolchain import find_toolchain

CONFIG = Config(find_toolchain())
LARGEST = 10**5


def in_own_region(op, types, changes=None, *, keeps_results=True):
    """A copy with these operand types and changes to its attributes. It may raise an `Error`."""
    region, results = Region(types), [x.type for x in op.results]
    attributes = op.attributes | (changes or {})
    new = Builder(region).unchecked(op.name, region.inputs, results, attributes, op.segments)
    region.outputs = new.results
    Graph({"main": region}).check()
    if not keeps_results:
        for result, found in zip(new.results, new.infer().types, strict=False):
            result.type = found
    return new


def alone(op, types, changes=None, *, keeps_results=True):
    """That copy, or None if it is refused."""
    try:
        new = in_own_region(op, types, changes, keeps_results=keeps_results)
        new.verify()
        driver.lower([Graph({"main": new.parent})], CONFIG)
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
    for file in sorted((Path(__file__).parents[2] / "lowering").glob("*.mlir")):
        for part in file.read_text().split("// -----"):
            with suppress(Error):
                graphs = [] if "expected-error" in part else parse_graphs(part, file.name)
                for op in filter(is_example, (op for graph in graphs for op in graph.ops())):
                    known, count = found.get(op.name, {}), len(op.operands)
                    if count not in known and alone(op, [x.type for x in op.operands]):
                        found[op.name] = known | {count: op}
    return {name: list(ops.values()) for name, ops in found.items()}


EXAMPLES = examples()


def operands_of(op):
    """Integers are 0 or 1, so that they can be indices."""
    rng = np.random.default_rng(0)
    types = (x.type for x in op.operands)
    return [
        np.asarray(rng.uniform(0.1, 0.9 if x.dtype.kind == "f" else 2, x.shape), x.dtype)
        for x in types
    ]


def is_so_in_eager(op):
    operands = [np.full(x.type.shape, x.type.dtype.kind == "f", x.type.dtype) for x in op.operands]
    try:
        results = run_op(op, op.attributes, operands, None)
    except Error:
        return False
    return list(map(TensorType.of, results)) == [x.type for x in op.results]
