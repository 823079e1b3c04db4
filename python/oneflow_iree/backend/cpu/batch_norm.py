"""The kernels for batch norm in training mode, and for its gradient.

Each takes two passes over memory: one for a pair of sums in each channel, and one for the result.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from oneflow_iree.backend.cpu.layer_norm import rows_per_task
from oneflow_iree.backend.cpu.post_ops import POST_OPS, PostOps, replace_with_post_ops
from oneflow_iree.backend.cpu.registry import Kernel, register, require_float32
from oneflow_iree.backend.cpu.tasks import run_tasks, run_tasks_with_results
from oneflow_iree.backend.cpu.tiles import ceil_div, lanes_for, splats
from oneflow_iree.ir import Builder, Graph, Op, Value
from oneflow_iree.ir.attributes import FLOAT, POWER_OF_TWO
from oneflow_iree.ir.spec import Trait, define
from oneflow_iree.ir.type_rules import expect, has_sizes, type_rule
from oneflow_iree.ir.types import FLOAT32, FLOAT64, TensorType
from oneflow_iree.lowering.builder.control_flow import for_, fori_loop
from oneflow_iree.lowering.builder.functions import sqrt
from oneflow_iree.lowering.builder.kernels import Buffer
from oneflow_iree.lowering.builder.scalars import Scalar, maximum, minimum, select
from oneflow_iree.lowering.builder.tensors import Size, Tensor, as_index, product, size_as, static
from oneflow_iree.lowering.registry import Context, lowers
from oneflow_iree.toolchain.target import VectorUnit
from oneflow_iree.transforms.rewrite import Rewriter

_ROWS_AT_A_TIME = 8
"""Each is a stream that the processor must notice, and prefetch."""
_ELEMENTS_OF_A_PART = 2**16
_MOST_PARTS = 48


def _has_channels_last(op: Op, _: VectorUnit) -> bool:
    x = op.operands[0].type
    is_last = op.attributes["axis"] % x.rank == x.rank - 1
    return is_last and x.rank > 1 and isinstance(x.sizes[-1], int)


def _suits_forward(op: Op, unit: VectorUnit) -> bool:
    return not op.named_operands["moving_mean"] and _has_channels_last(op, unit)


def _use_forward(rewriter: Rewriter, unit: VectorUnit) -> None:
    op = rewriter.op
    x, gamma, beta = op.operands
    lanes, builder = lanes_for(x.type.shape[-1], unit), Builder.in_front_of(op)
    moments = builder.op("channel_moments", [x], epsilon=op.attributes["epsilon"], lanes=lanes)
    mean, inverse, *statistics = moments.results
    for result, value in zip(op.results[1:], (mean, inverse), strict=False):
        result.replace_with(value)
    _reuse(rewriter, x, *statistics)
    inputs = [x, mean, inverse, gamma, beta]
    replace_with_post_ops(rewriter, "channel_normalization", inputs, lanes=lanes)


def _reuse(rewriter: Rewriter, x: Value, total: Value, variance: Value) -> None:
    """The running statistics are updated after this op, from a sum and a variance of `x`."""
    rank, order = x.type.rank, rewriter.once(_positions)
    for op in [y for y in x.users if y and order.get(y, -1) > order[rewriter.op]]:
        given = op.attributes
        is_sum = op.name == "reduce" and given["kind"] == "sum"
        if (is_sum or (op.name == "var" and given["unbiased"])) and op.result.type == total.type:
            axes = {axis % rank for axis in given["axis" if is_sum else "dim"]}
            if axes == set(range(rank - 1)):
                rewriter.at(op).replace(total if is_sum else variance)


def _positions(graph: Graph) -> dict[Op, int]:
    return {op: index for index, op in enumerate(graph.ops())}


def _use_backward(rewriter: Rewriter, unit: VectorUnit) -> None:
    op = rewriter.op
    lanes = lanes_for(op.operands[0].type.shape[-1], unit)
    kernel = Builder.in_front_of(op).op("channel_normalization_grad", op.operands, lanes=lanes)
    rewriter.replace(*kernel.results)


register(
    Kernel(
        "batch-norm-kernel",
        "channel_normalization",
        ("normalization",),
        _suits_forward,
        _use_forward,
    )
)
register(
    Kernel(
        "batch-norm-gradient-kernel",
        "channel_normalization_grad",
        ("normalization_grad",),
        _has_channels_last,
        _use_backward,
    )
)

_TRAITS = Trait.OURS | Trait.READS_IN_PLACE
define(
    "channel_moments",
    "x -> mean inv_variance sum unbiased_variance",
    _TRAITS,
    epsilon=FLOAT,
    lanes=POWER_OF_TWO,
)
define(
    "channel_normalization",
    "x mean inv_variance gamma beta operands*? -> y",
    _TRAITS,
    lanes=POWER_OF_TWO,
    **POST_OPS,
)
define(
    "channel_normalization_grad",
    "x dy mean inv_variance gamma -> gamma_diff beta_diff dx",
    _TRAITS,
    lanes=POWER_OF_TWO,
)


def _vector(x: TensorType, others: Sequence[TensorType], lanes: int) -> TensorType:
    expect(x.rank > 1 and x.shape[-1] >= lanes, f"needs rows of {lanes} channels or more, not {x}")
    for other in others:
        has_sizes(other, x.sizes[-1])
    return x.with_shape(x.sizes[-1])


@type_rule("channel_moments")
def _moments_type(x: TensorType, *, lanes: int) -> list[TensorType]:
    return [_vector(x, [], lanes)] * 4


@type_rule("channel_normalization")
def _forward_type(x: TensorType, *others: TensorType, lanes: int) -> TensorType:
    _vector(x, others[:4], lanes)
    return x


@type_rule("channel_normalization_grad")
def _backward_type(
    x: TensorType, dy: TensorType, *others: TensorType, lanes: int
) -> list[TensorType]:
    has_sizes(dy, *x.sizes)
    return [*[_vector(x, others, lanes)] * 2, x]


@lowers("channel_moments")
def channel_moments(x: Tensor, *, epsilon: float, lanes: int) -> list[Tensor]:
    require_float32(x)
    parts = _partial_sums("moments", [x], _Sums(lanes, _powers))
    results = [(x.shape[-1:], FLOAT32)] * 4
    return run_tasks_with_results("moments_end", [parts, x], results, _Moments(lanes, epsilon), 1)


@lowers("channel_normalization")
def batch_norm(
    x: Tensor,
    mean: Tensor,
    inverse: Tensor,
    gamma: Tensor,
    beta: Tensor,
    operands: list[Tensor],
    *,
    lanes: int,
    context: Context,
) -> Tensor:
    require_float32(x, mean, inverse, gamma, beta)
    kernel = _Map(lanes, _normalized, 5, PostOps.of(context, operands, x.shape))
    return run_tasks("batch_norm", [x, mean, inverse, gamma, beta, *operands], x.shape, kernel)


@lowers("channel_normalization_grad")
def batch_norm_gradient(
    x: Tensor, dy: Tensor, mean: Tensor, inverse: Tensor, gamma: Tensor, *, lanes: int
) -> list[Tensor]:
    require_float32(x, dy, mean, inverse, gamma)
    parts = _partial_sums("batch_norm_sums", [x, dy, mean], _Sums(lanes, _products))
    results = [(x.shape[-1:], FLOAT32)] * 5
    of_gamma, of_beta, *factors = run_tasks_with_results(
        "batch_norm_sums_end", [parts, x, inverse, gamma], results, _Gradients(lanes), 1
    )
    kernel = _Map(lanes, _input_gradient, 6, PostOps())
    return [
        of_gamma,
        of_beta,
        run_tasks("batch_norm_grad", [x, dy, mean, *factors], x.shape, kernel),
    ]


def _normalized(x: Scalar, mean: Scalar, inverse: Scalar, gamma: Scalar, beta: Scalar) -> Scalar:
    return (x - mean) * (inverse * gamma) + beta


def _input_gradient(
    x: Scalar, dy: Scalar, mean: Scalar, shift: Scalar, slope: Scalar, scale: Scalar
) -> Scalar:
    return (dy - shift - (x - mean) * slope) * scale


@dataclass(frozen=True)
class _Map:
    """Applies `function` to the first `count` inputs. A task is some rows."""

    lanes: int
    function: Callable[..., Scalar]
    count: int
    post_ops: PostOps

    def tasks(self, shape: Sequence[Size]) -> Size:
        return ceil_div(product(shape[:-1]), rows_per_task(shape))

    def __call__(self, task: Scalar, result: Buffer, *inputs: Buffer) -> None:
        (rows, channels), lanes, share = result.rows.shape, self.lanes, rows_per_task(result.shape)
        matrices = [x.rows for x in inputs]
        with (
            for_(task * share, minimum((task + 1) * share, as_index(rows))) as row,
            for_(0, channels, lanes) as unclamped,
        ):
            channel = minimum(unclamped, static(channels) - lanes)
            y = self.function(*(x.load(lanes, row, channel) for x in matrices[: self.count]))
            self.post_ops.store(y, result.rows, matrices[self.count :], row, channel)


Terms = Callable[[Scalar], list[Scalar]]
"""The two terms of a row, in float64."""


def _origin(x: Buffer, lanes: int, channel: Scalar) -> Scalar:
    """Squares are taken of the distance from the first row, so a large mean costs no accuracy."""
    zeros = splats(0, lanes, 1)
    rows = minimum(as_index(x.rows.shape[0]), 1)  # There may be none.
    (first,) = fori_loop(zeros, (0, rows, 1), lambda row, _: [x.rows.load(lanes, row, channel)])
    return select(abs(first) < math.inf, first, 0).to(FLOAT64)


def _powers(lanes: int, channel: Scalar, x: Buffer) -> Terms:
    origin = _origin(x, lanes, channel)

    def terms(row: Scalar) -> list[Scalar]:
        distance = x.rows.load(lanes, row, channel).to(FLOAT64) - origin
        return [distance, distance * distance]

    return terms


def _products(lanes: int, channel: Scalar, x: Buffer, dy: Buffer, mean: Buffer) -> Terms:
    centre = mean.load(lanes, channel)

    def terms(row: Scalar) -> list[Scalar]:
        element, g = (y.rows.load(lanes, row, channel) for y in (x, dy))
        return [g.to(FLOAT64), ((element - centre) * g).to(FLOAT64)]

    return terms


def _partial_sums(name: str, inputs: Sequence[Tensor], kernel: _Sums) -> Tensor:
    """[part, 2, channel], with room for the last vector, which may overlap the one before it."""
    x, parts = inputs[0], _MOST_PARTS // 4
    if x.type.is_static:
        parts = min(math.ceil(x.type.size / _ELEMENTS_OF_A_PART), _MOST_PARTS)
        parts = parts if parts < 12 else parts // 12 * 12
    width = ceil_div(x.shape[-1], kernel.lanes) * kernel.lanes
    return run_tasks(name, inputs, [parts, 2, width], kernel, dtype=FLOAT64)


@dataclass(frozen=True)
class _Sums:
    """A task sums a part of the rows."""

    lanes: int
    terms: Callable[..., Terms]

    def tasks(self, shape: Sequence[Size]) -> Size:
        return shape[0]

    def __call__(self, task: Scalar, result: Buffer, *inputs: Buffer) -> None:
        (rows, channels), lanes = inputs[0].rows.shape, self.lanes
        first, stop = ((task + i) * rows // result.shape[0] for i in (0, 1))
        with for_(0, 2) as which, for_(0, channels, lanes) as column:
            result.store(splats(0, lanes, 1, FLOAT64)[0], task, which, column)
        with for_(first, stop, _ROWS_AT_A_TIME) as top, for_(0, channels, lanes) as column:
            terms = self.terms(lanes, minimum(column, static(channels) - lanes), *inputs)
            sums = fori_loop(
                [result.load(lanes, task, which, column) for which in (0, 1)],
                (top, minimum(top + _ROWS_AT_A_TIME, stop), 1),
                lambda row, totals: list(map(operator.add, totals, terms(row))),
            )
            for index, total in enumerate(sums):
                result.store(total, task, index, column)


@dataclass(frozen=True)
class _End:
    """Adds the parts up. A task is a vector of channels."""

    lanes: int

    def tasks(self, shape: Sequence[Size]) -> Size:
        return ceil_div(shape[0], self.lanes)

    def totals(self, task: Scalar, parts: Buffer, x: Buffer) -> tuple[Scalar, Scalar, list[Scalar]]:
        """The first channel, the number of rows, and the two sums."""
        lanes, column = self.lanes, task * self.lanes

        def add(part: Scalar, sums: list[Scalar]) -> list[Scalar]:
            return [y + parts.load(lanes, part, which, column) for which, y in enumerate(sums)]

        sums = fori_loop(splats(0, lanes, 2, FLOAT64), (0, parts.shape[0], 1), add)
        count = size_as(x.rows.shape[0], FLOAT64)
        return minimum(column, static(x.shape[-1]) - lanes), count, sums


@dataclass(frozen=True)
class _Moments(_End):
    epsilon: float

    def __call__(self, task: Scalar, *buffers: Buffer) -> None:
        *results, parts, x = buffers
        channel, count, (distances, squares) = self.totals(task, parts, x)
        total = _origin(x, self.lanes, channel) * count + distances
        squares = maximum(squares - distances * distances / count, 0)
        inverse = 1 / sqrt((squares / count).to(FLOAT32) + self.epsilon)
        found = total / count, inverse, total, squares / maximum(count - 1, 0)
        for result, value in zip(results, found, strict=True):
            result.store(value.to(FLOAT32), channel)


@dataclass(frozen=True)
class _Gradients(_End):
    """Those of gamma and beta, and the last three arguments of `_input_gradient`."""

    def __call__(self, task: Scalar, *buffers: Buffer) -> None:
        *results, parts, x, inverses, gammas = buffers
        channel, count, (total, products) = self.totals(task, parts, x)
        inverse, gamma = (y.load(self.lanes, channel).to(FLOAT64) for y in (inverses, gammas))
        of_gamma = products * inverse
        found = of_gamma, total, total / count, of_gamma * inverse / count, gamma * inverse
        for result, value in zip(results, found, strict=True):
            result.store(value.to(FLOAT32), channel)
