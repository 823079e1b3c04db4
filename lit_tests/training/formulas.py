# Each step that a fused kernel can take gives what its op gives alone.
# REQUIRES: host-cpu
# RUN: %pytest %s
import itertools

import numpy as np

from oneflow_iree.backend.cpu import formulas
from oneflow_iree.checks.compare import OP_TOLERANCE, compare
from oneflow_iree.compiler import driver
from oneflow_iree.compiler.config import Config
from oneflow_iree.ir import Builder, Graph, Region
from oneflow_iree.ir.types import FLOAT32, TensorType
from oneflow_iree.toolchain import find_toolchain

VALUES = -np.inf, -30, -3, -0.5, 0, 0.25, 0.5, 2, 7, np.inf, np.nan
X, Y = np.float32([*itertools.product(VALUES, repeat=2)]).T.reshape(2, 11, 11).copy()
INPUTS = X, Y, X > 0, Y > 0
OPERANDS = {
    "where": (2, 0, 1),
    **dict.fromkeys(("logical_not", "cast"), (2,)),
    **dict.fromkeys(formulas._CONNECTIVES, (2, 3)),
}
ATTRIBUTES = {"cast": {"dtype": FLOAT32}, "expand": {"expand_shape": X.shape}}


def test_each_step():
    body = Region(map(TensorType.of, INPUTS))
    for name, (count, _) in formulas._FUNCTIONS.items():
        numbers = dict(zip(formulas._NUMBERS.get(name, ()), (-0.5, 3.0), strict=False))
        operands = [body.inputs[i] for i in OPERANDS.get(name, range(count - len(numbers)))]
        plain = Builder(body).add(name, operands, **numbers, **ATTRIBUTES.get(name, {}))
        assert formulas.is_step(plain.producer)
        steps = formulas.steps_of([plain.producer], {x: i for i, x in enumerate(operands)})
        given = {"shape": X.shape, "results": [len(operands)], "forms": ["elements"], "lanes": 4}
        body.outputs += [Builder(body).add("fused_rows", operands, steps=steps, **given), plain]
    found = driver.run(Graph({"main": body}), INPUTS, Config(find_toolchain(), optimize=False))
    for name, fused, alone in zip(formulas._FUNCTIONS, found[::2], found[1::2], strict=True):
        assert compare(fused, alone, OP_TOLERANCE).problem is None, name
