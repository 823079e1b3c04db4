# Every differential case holds its ops to their type rules. These are the rules' other promises.
# RUN: %pytest %s
import pytest

import oneflow_iree.backend.cpu  # noqa: F401  It declares the kernels' ops.
from oneflow_iree import Error
from oneflow_iree.ir import Builder, Graph, Region, Trait
from oneflow_iree.ir.type_rules import TYPE_RULES
from oneflow_iree.ir.types import TensorType
from oneflow_iree.ops import OPS

WINDOW = {"kernel_size": (3,), "strides": (2,), "dilation_rate": (1,), "padding_before": (0,)}


def infer(name, operands, **attributes):
    region = Region(map(TensorType.parse, operands.split()))
    found = Builder(region).op(name, region.inputs, **attributes).infer()
    return str(found.types[0]), list(map(str, found.conditions))


def test_every_op_has_a_rule():
    without = {
        name for name, spec in OPS.items() if Trait.ELEMENTWISE not in spec.traits
    } - TYPE_RULES.keys()
    assert without == {"variable", "parameter", "state"}  # Their types are declared.


@pytest.mark.parametrize(
    ("name", "operands", "attributes", "result", "conditions"),
    [
        ("broadcast_less", "[n]x1xf32 [m]xf32", {}, "[n]x[m]xi1", []),
        ("broadcast_add", "[n]xf32 4xf32", {}, "4xf32", ["n == 4"]),
        ("matmul", "[n]x[k]xf32 [m]x[j]xf32", {"transpose_b": True}, "[n]x[m]xf32", ["j == k"]),
        ("conv1d", "1x2x[n]xf32 5x2x3xf32", WINDOW, "1x5x[((n+1)//2)-1]xf32", ["n >= 3"]),
        ("concat", "[n]x2xf32 [2*m]x2xf32", {"axis": 0}, "[2*m+n]x2xf32", []),
    ],
)
def test_symbolic_sizes(name, operands, attributes, result, conditions):
    assert infer(name, operands, **attributes) == (result, conditions)


def test_sizes_that_never_fit():
    with pytest.raises(Error, match=r"'oneflow.dot' of \(3xf32, 4xf32\) needs 4 == 3"):
        infer("dot", "3xf32 4xf32")


def test_a_wrong_type_is_found():
    region = Region([TensorType.parse("2x3xf32")])
    Builder(region).add("transpose", region.inputs, region.inputs[0].type, perm=(1, 0))
    with pytest.raises(Error, match="gives 3x2xf32, but its result is declared as 2x3xf32"):
        Graph({"main": region}).verify()
