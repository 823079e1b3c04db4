# A view says where NumPy finds the same elements, and the passes take linear time.
# RUN: %pytest %s

import cProfile
import itertools
import random

import numpy as np
import pytest

from oneflow_iree.ir.parser import parse_graph
from oneflow_iree.transforms import PASSES, Stage, optional_passes, pipeline, run_passes
from oneflow_iree.transforms.fuse_attention import View

FUSIONS = [
    name
    for name in pipeline(Stage.FUSION)
    if name in optional_passes() and name != "fuse-gather-scatter"
]


def positions(view):
    axes = [
        [sum(steps) for steps in itertools.product(*(range(0, n * s, s) for n, s in runs))]
        for runs in view.axes
    ]
    return view.offset + sum(np.ix_(*axes))


def random_step(dice, array, view):
    kind = dice.choice(["reshape", "transpose", "slice"])
    if kind == "transpose":
        order = dice.sample(range(array.ndim), array.ndim)
        return array.transpose(order), view.transposed(order)
    if kind == "slice":
        axis = dice.randrange(array.ndim)
        start = dice.randrange(array.shape[axis])
        part = array.take(range(start, dice.randint(start + 1, array.shape[axis])), axis)
        return part, view.sliced([start * (i == axis) for i in range(array.ndim)], part.shape)
    shape, rest = [], array.size
    for _ in range(dice.randint(0, 3)):
        shape.append(dice.choice([n for n in range(1, rest + 1) if rest % n == 0]))
        rest //= shape[-1]
    return array.reshape(*shape, rest), view.reshaped([*shape, rest])


def test_views_agree_with_numpy():
    dice, checked = random.Random(0), 0
    for _ in range(500):
        array, view = np.arange(144).reshape(2, 6, 12), View.whole((2, 6, 12))
        for _ in range(6):
            array, view = random_step(dice, array, view)
            if view is None:
                break
            np.testing.assert_array_equal(positions(view), array, strict=True)
            checked += 1
    assert checked > 1500


BLOCK = """
%w# = "oneflow.variable"() {op_name = "w#"} : () -> tensor<4x4xf32>
%p# = "oneflow.broadcast_matmul"(%x, %w#) : (!t, tensor<4x4xf32>) -> !t
%h# = "oneflow.reshape"(%p#) {shape = [1, 4, 2, 2]} : (!t) -> tensor<1x4x2x2xf32>
%q# = "oneflow.transpose"(%h#) {perm = [0, 2, 1, 3]} : (tensor<1x4x2x2xf32>) -> !q
%k# = "oneflow.transpose"(%h#) {perm = [0, 2, 1, 3]} : (tensor<1x4x2x2xf32>) -> !q
%s# = "oneflow.batch_matmul"(%q#, %k#) {transpose_b = true} : (!q, !q) -> !s
%m# = "oneflow.add_n"(%s#, %y@) : (!s, !s) -> !s
%a# = "oneflow.softmax"(%m#) : (!s) -> !s
%sum# = "oneflow.reduce_sum"(%a#) {axis = [3], keepdims = true} : (!s) -> !r
%mean# = "oneflow.scalar_div"(%sum#) {has_int_operand = true, int_operand = 4} : (!r) -> !r
%var# = "oneflow.var"(%a#) {dim = [3], keepdim = true, unbiased = false} : (!s) -> !r
%r# = "oneflow.rsqrt"(%var#) : (!r) -> !r
%d# = "oneflow.broadcast_sub"(%a#, %mean#) : (!s, !r) -> !s
%n# = "oneflow.broadcast_mul"(%d#, %r#) : (!s, !r) -> !s
%b# = "oneflow.broadcast_add"(%n#, %bias) : (!s, tensor<4xf32>) -> !s
%y# = "oneflow.gelu"(%b#) : (!s) -> !s
"""
START = """
!t = tensor<1x4x4xf32>
!q = tensor<1x2x4x2xf32>
!s = tensor<1x2x4x4xf32>
!r = tensor<1x2x4x1xf32>
func.func @f(%x: !t, %y0: !s, %bias: tensor<4xf32>) -> !s {
"""


def calls_of(fusion, blocks):
    body = "".join(BLOCK.replace("#", str(i + 1)).replace("@", str(i)) for i in range(blocks))
    program = run_passes(parse_graph(f"{START}{body}return %y{blocks} : !s\n}}", "blocks.mlir"), [])
    before = program.text()
    with cProfile.Profile() as profile:
        fusion(program)
    assert program.text() != before
    return sum(entry.callcount for entry in profile.getstats())


@pytest.mark.parametrize("name", FUSIONS)
def test_work_is_linear(name):
    assert calls_of(PASSES[name].run, 24) < 4.5 * calls_of(PASSES[name].run, 6)
