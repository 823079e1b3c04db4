# The reducer and `verify` can run what `oneflow-opt` prints: each canonical op has an eager kernel.
# REQUIRES: oneflow
# RUN: %pytest %s
import numpy as np
import oneflow as flow
import pytest

from oneflow_iree.compiler import to_program
from oneflow_iree.frontend.interpreter import interpret
from oneflow_iree.transforms import run_passes

X = np.linspace(-1, 2, 18, dtype=np.float32).reshape(2, 3, 3)
PROGRAMS = {
    "arithmetic": lambda x: (x + x) * 3 / 7 - x[0],
    "saturating": lambda x: (y := (x * 60).to(flow.int8)) + y,
    "reduce": lambda x: x.sum(1) + x.amax(2),
    "matmul": lambda x: flow.bmm(x, x) + flow.matmul(x, x[0]) + flow.matmul(x[0], x[1]),
    "conv": lambda x: flow.nn.functional.conv1d(x, x, x[0, 0, :2]),
}


@pytest.mark.parametrize("name", PROGRAMS)
def test_the_canonical_graph_gives_eagers_result(name):
    graph = run_passes(to_program(PROGRAMS[name], X), [])
    values = interpret(graph, [X])
    expected = PROGRAMS[name](flow.tensor(X)).numpy()
    np.testing.assert_array_equal(values[graph.outputs[0]], expected)
