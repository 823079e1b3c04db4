# Every differential case holds its ops to their type rules. These are the rules' other promises.
# RUN: %pytest %s
import pytest

from oneflow_iree import Error
from oneflow_iree.ir import OPS
from oneflow_iree.ir.records import Listing, OpRecord, check_types, checked, inferred
from oneflow_iree.ir.type_rules import TYPE_RULES
from oneflow_iree.ir.types import TensorType

WINDOW = {"kernel_size": (3,), "strides": (2,), "dilation_rate": (1,), "padding_before": (0,)}


def infer(name, operands, **attributes):
    types = {text: TensorType.parse(text) for text in operands.split()}
    (op,) = checked([OpRecord(name, tuple(operands.split()), ("y",), attributes)])
    found = inferred(op, types)
    return str(found.types[0]), list(map(str, found.conditions))


def test_every_op_has_a_rule():
    without = {name for name, spec in OPS.items() if not spec.is_elementwise} - TYPE_RULES.keys()
    assert without == {"variable"}  # Its type is declared.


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
    types = {"x": TensorType.parse("2x3xf32"), "y": TensorType.parse("2x3xf32")}
    op = OpRecord("transpose", ("x",), ("y",), {"perm": (1, 0)})
    with pytest.raises(Error, match="gives 2x3xf32, but its type rule says 3x2xf32"):
        check_types(Listing("main", ["x"], [op], ["y"], types))
