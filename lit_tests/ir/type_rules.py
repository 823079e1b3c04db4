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


@pytest.mark.parametrize(
    ("name", "count"), [("adaptive_avg_pool2d", 1), ("adaptive_max_pool2d", 2)]
)
def test_an_op_gets_only_the_results_of_its_signature(name, count):
    region = Region([TensorType.parse("1x2x4x4xf32")])
    assert len(Builder(region).op(name, region.inputs, output_size=(2, 2)).results) == count


def test_sizes_that_never_fit():
    with pytest.raises(Error, match=r"'oneflow.dot' of \(3xf32, 4xf32\) needs 4 == 3"):
        infer("dot", "3xf32 4xf32")


def test_a_wrong_type_is_found():
    region = Region([TensorType.parse("2x3xf32")])
    Builder(region).add("transpose", region.inputs, region.inputs[0].type, perm=(1, 0))
    with pytest.raises(Error, match="gives 3x2xf32, but its result is declared as 2x3xf32"):
        Graph({"main": region}).verify()


IMAGE, POOLED = "1x2x4x4xf32", "1x2x2xf32 1x2x2xi64"
UNPOOL = {"kernel_size": (2,), "stride": (2,), "padding": (0,), "has_output_size": True}
DEFORMED = "1x{}x4x4xf32 1x2x4x4xf32 {}x2x1x1xf32 1x1x4x4xf32"


@pytest.mark.parametrize(
    ("name", "operands", "attributes", "message"),
    [
        ("reshape", "6xf32", {"shape": (-1, -1)}, "cannot infer"),
        ("reshape", "6xf32", {"shape": (-1, 0)}, "cannot infer"),
        ("reshape", "6xf32", {"shape": (-2, -3)}, "needs -2 >= 0"),
        ("expand", "1xf32", {"expand_shape": (-2,)}, "needs -2 >= 0"),
        ("scatter_nd", "2x1xi64 2xf32", {"shape": (-1,)}, "needs -1 >= 0"),
        ("slice", "6xf32", {"start": (0, 0), "stop": (1,), "step": (1,)}, "for each axis"),
        ("slice", "6xf32", {"start": (0,), "stop": (1, 1), "step": (1,)}, "for each axis"),
        ("slice", "6xf32", {"start": (0,), "stop": (1,), "step": (1, 1)}, "for each axis"),
        ("slice", "6x2xf32", {"start": (0,), "stop": (1,), "step": (1,)}, "for each axis"),
        ("slice", "6xf32", {"start": (0,), "stop": (1,), "step": (0,)}, "positive"),
        ("as_strided", "6xf32", {"size": (2,), "stride": (1, 1)}, "a stride for each size"),
        ("as_strided", "6xf32", {"size": (2, 2), "stride": (1,)}, "a stride for each size"),
        ("as_strided", "6xf32", {"size": (2,), "stride": (-1,)}, "no negative"),
        ("as_strided", "6xf32", {"size": (2,), "stride": (6,)}, "would read element 6"),
        ("affine_grid", "1x2x3xi32", {"size": (1, 1, 2, 2)}, "as affine maps"),
        ("affine_grid", "1x3x3xf32", {"size": (1, 1, 2, 2)}, "as affine maps"),
        ("grid_sample", "1x2x4x4xi32 1x1x1x2xi32", {}, "floats of one dtype"),
        ("grid_sample", f"{IMAGE} 1x1x1x3xf32", {}, "as points in"),
        ("deform_conv2d", DEFORMED.format(3, 2), {}, "does not fit"),
        ("deform_conv2d", DEFORMED.format(4, 3), {"groups": 2}, "does not fit"),
        ("deform_conv2d", DEFORMED.format(2, 2), {"offset_groups": 3}, "does not fit"),
        ("max_unpool_1d", POOLED, {**UNPOOL, "output_size": (1, 2)}, "an output size"),
        ("max_unpool_1d", POOLED, {**UNPOOL, "output_size": (1, 2, 4, 4)}, "an output size"),
        ("max_unpool_1d", POOLED, {**UNPOOL, "output_size": (1, 3, 4)}, "an output size"),
        ("max_unpool_1d", POOLED, {**UNPOOL, "output_size": (1, 2, -1)}, "an output size"),
        ("adaptive_avg_pool2d", IMAGE, {"output_size": (2, -1)}, "positive output size"),
        ("adaptive_avg_pool2d", IMAGE, {"output_size": (2, 2, 2)}, "positive output size"),
        ("prelu", "2x3xf32 0xf32", {}, "needs"),
        ("ctc_greedy_decoder", "4x2xf32 2xi64", {}, "time, batch, labels"),
        ("ctc_greedy_decoder", "4x2x3x1xf32 2xi64", {}, "time, batch, labels"),
        ("ctc_greedy_decoder", "4x2x3xf32 2xi32", {}, "int64 lengths"),
        ("ctc_loss", "4x2x3xf32 2x1x1xi64 2xi64 2xi64", {"max_target_length": 1}, "cannot score"),
        ("ctc_loss", "4x2x3xf32 2x1xi64 2xi64 2xi64", {"max_target_length": -1}, "cannot score"),
    ],
)
def test_refusals(name, operands, attributes, message):
    with pytest.raises(Error, match=message):
        infer(name, operands, **attributes)
