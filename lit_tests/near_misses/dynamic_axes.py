# Each op of the lowering tests, with an axis dynamic, is lowered or is refused for that reason.
# A rule or a pass that reads such an axis from a static shape gets -1.
# REQUIRES: oneflow, host-cpu, slow-cases
# RUN: %pytest -o pythonpath=%S/Inputs %s
import re
from contextlib import suppress

import pytest
from nearby import CONFIG, tuned
from resized import groups_of_axes
from single_ops import EXAMPLES, in_own_region

from oneflow_iree import Error
from oneflow_iree.compiler import driver
from oneflow_iree.ir import Graph
from oneflow_iree.ir.sizes import SymExpr
from oneflow_iree.transforms.differentiate import backward_graph, float_positions

# The last two are a kernel's, for sizes that it cannot see to be equal.
REASONS = "dynamic size|static size|has no gradient|not fit|needs whole vectors"
N = SymExpr.named("n")


def with_dynamic_axes(op):
    """Those programs that the op's type rule takes."""
    static = [x.type for x in op.operands]
    for group in dict(groups_of_axes(static)):
        types = [
            x.with_shape(*(N if (i, axis) in group else size for axis, size in enumerate(x.shape)))
            for i, x in enumerate(static)
        ]
        with suppress(Error):
            yield Graph({"main": in_own_region(op, types, keeps_results=False).parent})


def lower_with_gradients(graph):
    driver.lower([graph], CONFIG)
    positions = map(float_positions, (graph.outputs, graph.inputs))
    for each in graph, backward_graph(graph, *positions, []):
        (optimized := tuned(each)).verify()
        driver.lower([optimized], CONFIG)


@pytest.mark.parametrize("name", [x for x in EXAMPLES if x != "refuse_gradient"])
def test_dynamic_axes(name):
    problems = {}
    for graph in [x for op in EXAMPLES[name] for x in with_dynamic_axes(op)]:
        try:
            lower_with_gradients(graph)
        except Error as error:
            problems[", ".join(map(str, graph.input_types))] = str(error)
    assert {k: x for k, x in problems.items() if not re.search(REASONS, x)} == {}
