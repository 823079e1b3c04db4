"""The gradient of a convolution's input, as convolutions of `dy` with the weight turned round.

With strides, the pixels fall into *phases*: those that are a whole number of strides apart. Each
phase meets only some of the taps, so it has a convolution of its own, and no zeros are multiplied.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass

from oneflow_iree.backend.cpu.gradient_borders import replace_with_mended
from oneflow_iree.backend.cpu.post_ops import POST_OPS, PostOps, replace_with_post_ops
from oneflow_iree.backend.cpu.registry import Kernel, register, require_float32
from oneflow_iree.backend.cpu.tasks import run_tasks
from oneflow_iree.backend.cpu.tiles import lanes_for, splats
from oneflow_iree.backend.cpu.window_gradients import is_depthwise_gradient
from oneflow_iree.ir import Op, Value
from oneflow_iree.ir.attributes import INTS, POSITIVE_INTS, POWER_OF_TWO, SIZES
from oneflow_iree.ir.sizes import Extent
from oneflow_iree.ir.spec import Trait, define
from oneflow_iree.ir.type_rules import expect, has_sizes, type_rule
from oneflow_iree.ir.types import BOOL, TensorType
from oneflow_iree.lowering.builder.control_flow import for_, only_if
from oneflow_iree.lowering.builder.indexing import flat_position, unravel
from oneflow_iree.lowering.builder.kernels import Buffer
from oneflow_iree.lowering.builder.scalars import Scalar, constant, minimum
from oneflow_iree.lowering.builder.tensors import Size, Tensor, product, static
from oneflow_iree.lowering.builder.windows import Window
from oneflow_iree.lowering.registry import Context, lowers
from oneflow_iree.toolchain.target import VectorUnit
from oneflow_iree.transforms.rewrite import Rewriter

_MOST_PHASES = 9
"""Each is an operand of one dispatch."""


@dataclass(frozen=True)
class _Phase:
    """Along one axis: the taps of the flipped weight that it meets, and the padding of `dy`."""

    taps: range
    dilation: int
    before: int
    after: int


def _phases(op: Op) -> list[list[_Phase | None]]:
    """Of each axis. None for one that has no pixel, or meets no tap."""
    dy, _, x = (y.type.sizes[1:-1] for y in op.operands)
    axes = zip(x, dy, *Window.of(op.attributes).settings, strict=True)
    return [[_phase(i, *axis) for i in range(axis[3])] for axis in axes]


def _phase(
    first: int, size: Extent, steps: Extent, taps: int, stride: int, dilation: int, padding: int
) -> _Phase | None:
    lead = (taps - 1) * dilation - padding - first
    met = [tap for tap in range(taps) if (tap * dilation - lead) % stride == 0]
    if not met or (isinstance(size, int) and size <= first):
        return None
    common = math.gcd(stride, dilation)
    before = after = (lead - met[0] * dilation) // stride
    if isinstance(size, int) and isinstance(steps, int):
        span = (len(met) - 1) * dilation // common
        after = len(range(first, size, stride)) + span - before - steps
    return _Phase(range(met[0], taps, stride // common), dilation // common, before, after)


def _applies(op: Op, _: VectorUnit) -> bool:
    (dy, weight, x), strides = (y.type for y in op.operands), op.attributes["strides"]
    if op.attributes["data_format"] != "channels_last" or not weight.is_static:
        return False
    is_strided = math.prod(strides) > 1
    sizes = (*x.sizes[1:], *dy.sizes[1:]) if is_strided else (x.sizes[-1], dy.sizes[-1])
    if not all(isinstance(size, int) for size in sizes) or is_depthwise_gradient(op):
        return False
    return 0 < math.prod(sum(map(bool, axis)) for axis in _phases(op)) <= _MOST_PHASES


def _rewrite(rewriter: Rewriter, unit: VectorUnit) -> None:
    op = rewriter.op
    (dy, weight, x), groups = op.operands, op.attributes["groups"]
    turned, parts = _turned(rewriter, weight, groups), dict[int, Value]()
    for number, of_axes in enumerate(itertools.product(*_phases(op))):
        if len(phases := [y for y in of_axes if y]) == len(of_axes):
            parts[number] = _convolved(rewriter, dy, turned, groups, phases, unit)
    is_padded = any(max(y.before, y.after) > 0 for axis in _phases(op) for y in axis if y)
    given = {"phases": [*parts], "strides": op.attributes["strides"], "shape": x.type.sizes}
    given["lanes"] = lanes_for(x.type.shape[-1], unit)
    if set(op.attributes["strides"]) == {1}:
        dx = parts[0]
    elif is_padded:
        dx = rewriter.add("interleave_phases", [*parts.values()], **given)
    else:
        replace_with_post_ops(rewriter, "interleave_phases", [*parts.values()], **given)
        return
    if is_padded:
        replace_with_mended(rewriter, dx, unit)
    else:
        rewriter.replace(dx)


def _turned(rewriter: Rewriter, weight: Value, groups: int) -> Value:
    """Its filters are the channels of the given one, and its taps are in reverse."""
    filters, *taps, channels = weight.type.shape
    space = range(1, len(taps) + 1)
    if groups == 1:
        swapped = rewriter.transpose(weight, [len(taps) + 1, *space, 0])
    else:
        by_group = rewriter.reshape(weight, [groups, filters // groups, math.prod(taps), channels])
        by_group = rewriter.transpose(by_group, [0, 3, 2, 1])
        swapped = rewriter.reshape(by_group, [groups * channels, *taps, filters // groups])
    return rewriter.add("flip", [swapped], dims=tuple(space)) if math.prod(taps) > 1 else swapped


def _convolved(
    rewriter: Rewriter,
    dy: Value,
    weight: Value,
    groups: int,
    phases: Sequence[_Phase],
    unit: VectorUnit,
) -> Value:
    kernel = tuple(len(phase.taps) for phase in phases)
    if kernel != weight.type.shape[1:-1]:
        start = [0, *(phase.taps.start for phase in phases), 0]
        step = [1, *(phase.taps.step for phase in phases), 1]
        weight = rewriter.add("slice", [weight], start=start, stop=weight.type.shape, step=step)
    padding, after = [phase.before for phase in phases], [phase.after for phase in phases]
    if padding != after or min(padding) < 0:
        dy = rewriter.add("pad_image", [dy], before=padding, after=after, lanes=unit.lanes)
        padding = [0] * len(phases)
    return rewriter.add(
        "conv",
        [dy, weight],
        kernel_size=kernel,
        strides=[1] * len(phases),
        dilation_rate=[phase.dilation for phase in phases],
        padding_before=padding,
        groups=groups,
        data_format="channels_last",
    )


register(
    Kernel(
        "data-gradient-kernel",
        "interleave_phases",
        ("conv_data_grad",),
        _applies,
        _rewrite,
        variants=("mend_border",),
        refines="conv-kernel",
    )
)

# It starts with an operand for each of `phases`, which count in row-major order. The rest are 0.
define(
    "interleave_phases",
    "operands* -> out",
    Trait.OURS | Trait.READS_IN_PLACE,
    phases=INTS,
    strides=POSITIVE_INTS,
    shape=SIZES,
    lanes=POWER_OF_TWO,
    **POST_OPS,
)


@type_rule("interleave_phases")
def _interleaved(
    operands: Sequence[TensorType],
    *,
    phases: Sequence[int],
    strides: Sequence[int],
    shape: Sequence[Extent],
    lanes: int,
) -> TensorType:
    firsts = dict(enumerate(itertools.product(*map(range, strides))))
    fixed = [x for x in shape[1:] if isinstance(x, int)]
    fits = len(shape) - 1 == len(fixed) == len(strides) + 1
    fits = fits and fixed[-1] >= lanes and len(operands) >= len(phases)
    expect(fits and {*phases} <= {*firsts}, "needs static images, and an operand for each phase")
    for part, phase in zip(operands, phases, strict=False):
        axes = zip(firsts[phase], fixed[:-1], strides, strict=True)
        sizes = (len(range(first, size, stride)) for first, size, stride in axes)
        has_sizes(part, shape[0], *sizes, shape[-1])
    return operands[0].with_shape(*shape)


@lowers("interleave_phases")
def interleave_phases(
    operands: list[Tensor],
    *,
    phases: tuple[int, ...],
    strides: tuple[int, ...],
    lanes: int,
    context: Context,
) -> Tensor:
    require_float32(*operands)
    shape = context.result_shape()
    kernel = _Microkernel(
        phases, strides, lanes, PostOps.of(context, operands[len(phases) :], shape)
    )
    return run_tasks("interleave_phases", operands, shape, kernel)


@dataclass(frozen=True)
class _Microkernel:
    """A task is a line of the result."""

    phases: tuple[int, ...]
    strides: tuple[int, ...]
    lanes: int
    post_ops: PostOps

    def tasks(self, shape: Sequence[Size]) -> Size:
        return product(shape[:-2])

    def __call__(self, task: Scalar, result: Buffer, *operands: Buffer) -> None:
        *_, width, channels = result.shape
        lanes, others = self.lanes, [x.rows for x in operands[len(self.phases) :]]
        with for_(task * width, (task + 1) * width) as pixel:
            image, *place = unravel(pixel, result.shape[:-1])
            pairs = list(zip(place, self.strides, strict=True))
            phase = flat_position([at % stride for at, stride in pairs], self.strides)

            def copy(part: Buffer | None) -> None:
                with for_(0, channels, lanes) as unclamped:
                    channel = minimum(unclamped, static(channels) - lanes)
                    at = image, *(y // stride for y, stride in pairs), channel
                    vector = part.load(lanes, *at) if part else splats(0, lanes, 1)[0]
                    self.post_ops.store(vector, result.rows, others, pixel, channel)

            is_absent = constant(True, BOOL)
            for number, part in zip(self.phases, operands, strict=False):
                is_absent &= phase.differs_from(number)
                with only_if(phase.equals(number)):
                    copy(part)
            if len(self.phases) < math.prod(self.strides):
                with only_if(is_absent):
                    copy(None)
