"""Our own ops for transformers, which the attention passes make.

The two products of attention take their heads straight from packed tensors. Softmax, layer
normalisation and GELU each hold the elementwise ops that were fused into them.
"""

from __future__ import annotations

import itertools
import math
import operator
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from oneflow_iree.autodiff.reverse import vjp
from oneflow_iree.autodiff.rules import gradient
from oneflow_iree.autodiff.terms import Term, apply, where
from oneflow_iree.ir.attributes import FLOAT, INT, POSITIVE_INT, AttributeKind, Attributes, one_of
from oneflow_iree.ir.sizes import Extent
from oneflow_iree.ir.spec import Trait, define
from oneflow_iree.ir.type_rules import (
    axis_index,
    broadcast,
    expect,
    has_sizes,
    or_else,
    require_static,
    same,
    same_sizes,
    size_at,
    stretches_to,
    type_rule,
)
from oneflow_iree.ir.types import TensorType
from oneflow_iree.lowering.builder.barriers import materialized
from oneflow_iree.lowering.builder.functions import sqrt
from oneflow_iree.lowering.builder.generic import (
    Read,
    accumulate,
    along,
    elementwise,
    generate,
    loops,
    transpose,
)
from oneflow_iree.lowering.builder.movement import reshape, slice_axes
from oneflow_iree.lowering.builder.processor import works_around
from oneflow_iree.lowering.builder.reductions import SUM, fold, is_within
from oneflow_iree.lowering.builder.scalars import Scalar, maximum, select, working_dtype
from oneflow_iree.lowering.builder.tensors import Tensor, full, product, size_as, static
from oneflow_iree.lowering.registry import SCALAR_RULES, Context, lowers
from oneflow_iree.ops import activations
from oneflow_iree.ops.linear_algebra import matmul
from oneflow_iree.support.errors import Error

T = TypeVar("T")

BATCH_MAJOR = "batch_major"
LAYOUTS = (BATCH_MAJOR, "time_major")

OPERANDS_OF_STEP = {"add": 1, "subtract": 1, "multiply": 1, "divide": 1, "fill": 2, "keep": 2}
"""What `masked_softmax` can do before its softmax. The last two take a mask and a value."""

GELUS = {"none": "gelu", "tanh": "fast_gelu", "sigmoid": "quick_gelu"}
"""The op that each `approximation` of `bias_gelu` stands for."""

LONGEST_NARROW_SUM = 4096
"""Rounding errors grow with the length of a sum, so a layer norm takes longer ones in float64."""


def _are_in_range(attributes: Attributes, _: Collection[str]) -> str | None:
    for name, value in attributes.items():
        if name.endswith(("_offset", "epsilon")) and not value >= 0:
            return f"needs 0 or more for '{name}', not {value}"
        if name.endswith("_stride") and value < attributes["head_size"]:
            return f"needs at least the head size for '{name}', not {value}"
    return None


_HEADS: dict[str, Any] = {
    "heads": POSITIVE_INT,
    "head_size": POSITIVE_INT,
    "layout": one_of(*LAYOUTS),
    "check": _are_in_range,
}
SCORES: dict[str, Any] = {
    **_HEADS,
    "query_offset": 0,
    "query_stride": POSITIVE_INT,
    "query_scale": 1.0,
    "key_offset": 0,
    "key_stride": POSITIVE_INT,
    "key_scale": 1.0,
}
CONTEXT: dict[str, Any] = {**_HEADS, "value_offset": 0, "value_stride": POSITIVE_INT}

_STEPS: dict[str, Callable[..., Scalar]] = {
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "divide": operator.truediv,
    "fill": lambda x, mask, value: select(mask, value, x),
    "keep": lambda x, mask, value: select(mask, x, value),
}
_STEPS_OF_TERMS: dict[str, Callable[..., Any]] = _STEPS | {
    "fill": lambda x, mask, value: where(mask, value, x),
    "keep": lambda x, mask, value: where(mask, x, value),
}


def _steps(value: Any) -> tuple[str, ...] | None:
    is_list = isinstance(value, tuple | list)
    are_known = is_list and all(isinstance(x, str) and x in OPERANDS_OF_STEP for x in value)
    return tuple(value) if are_known else None


SOFTMAX_STEPS = AttributeKind("a list of steps (" + ", ".join(OPERANDS_OF_STEP) + ")", _steps)


@dataclass(frozen=True)
class PackedHeads:
    """Where `count` heads of `size` features lie along the last axis of a packed tensor."""

    count: int
    size: int
    layout: str
    offset: int
    stride: int
    scale: float

    @classmethod
    def named(cls, name: str, attributes: Attributes) -> PackedHeads:
        """Those of the op's query, key or value."""
        shared = attributes["heads"], attributes["head_size"], attributes["layout"]
        offset, stride = attributes[f"{name}_offset"], attributes[f"{name}_stride"]
        return cls(*shared, offset, stride, attributes.get(f"{name}_scale", 1))

    def batch_and_tokens(self, axes: Sequence[T]) -> tuple[T, T]:
        return (axes[0], axes[1]) if self.layout == BATCH_MAJOR else (axes[1], axes[0])

    def check(self, packed: TensorType) -> tuple[Extent, Extent]:
        """Gives its batch size and its length."""
        expect(packed.rank == 3, f"needs a packed tensor of rank 3, not {packed}")
        offset, stride, width = self.offset, self.stride, self.count * self.stride
        if max(width, offset + width - stride + self.size) > require_static(packed.sizes[2]):
            raise Error(
                f"cannot find {self.count} heads of {self.size} features, {stride} apart and from"
                f" {offset} on, in {packed}"
            )
        return self.batch_and_tokens(packed.sizes)

    def of(self, packed: Tensor) -> Tensor:
        """The heads as [batch, head, token, feature]."""
        *rows, features = packed.shape
        offset, stride, width = self.offset, self.stride, self.count * self.stride
        start = min(offset, static(features) - width)
        part = reshape(
            slice_axes(packed, [0, 0, start], [*rows, width]), [*rows, self.count, stride]
        )
        if width == features == self.count * self.size:
            # IREE would move the split into the projection, which then runs several times slower.
            part = reshape(materialized(packed), part.shape)
        part = slice_axes(part, [0, 0, 0, offset - start], [*rows, self.count, self.size])
        *_, head, feature = source = loops(*part.shape)
        batch, token = self.batch_and_tokens(source)
        over, scale = [batch, head, token, feature], self.scale
        return generate(over, [Read(part, *source)], lambda x: x if scale == 1 else x * scale)

    def of_term(self, packed: Term) -> Term:
        """`of`, in ops that have gradients."""
        starts = (self.offset + head * self.stride for head in range(self.count))
        heads = apply("concat", *(packed.narrow(2, x, self.size) for x in starts), axis=2)
        by_token = heads.reshape([*packed.sizes[:2], self.count, self.size]) * self.scale
        return by_token.transpose(self.by_head)

    @property
    def by_head(self) -> list[int]:
        """The permutation from the layout's axes to [batch, head, token, feature]."""
        return [0, 2, 1, 3] if self.layout == BATCH_MAJOR else [1, 2, 0, 3]

    def merged(self, by_head: Tensor) -> Tensor:
        by_token = transpose(by_head, [0, 2, 1, 3] if self.layout == BATCH_MAJOR else [2, 0, 1, 3])
        return reshape(by_token, [*by_token.shape[:2], self.count * self.size])


define("attention_scores", "query key -> scores", Trait.OURS, **SCORES)


@type_rule("attention_scores")
def _scores(query: TensorType, key: TensorType, *, attributes: Attributes) -> TensorType:
    _require_one_float(query, key)
    batch, queries = PackedHeads.named("query", attributes).check(query)
    others, keys = PackedHeads.named("key", attributes).check(key)
    with or_else(f"needs one batch size in {query} and {key}"):
        return query.with_shape(same(batch, others), attributes["heads"], queries, keys)


@lowers("attention_scores")
def attention_scores(query: Tensor, key: Tensor, *, context: Context) -> Tensor:
    queries = PackedHeads.named("query", context.attributes).of(query)
    keys = PackedHeads.named("key", context.attributes).of(key)
    return matmul(queries, keys, transpose_b=True)


@gradient("attention_scores")
def _scores_gradient(g: Term, *operands: Term, attributes: Attributes) -> tuple[Term | None, ...]:
    def scores(query: Term, key: Term) -> Term:
        queries = PackedHeads.named("query", attributes).of_term(query)
        keys = PackedHeads.named("key", attributes).of_term(key)
        return apply("matmul", queries, keys, transpose_b=True)

    return vjp(scores, g, *operands)


define("attention_context", "weights value -> context", Trait.OURS, **CONTEXT)


@type_rule("attention_context")
def _context(weights: TensorType, value: TensorType, *, attributes: Attributes) -> TensorType:
    _require_one_float(weights, value)
    heads, size, layout = (attributes[name] for name in ("heads", "head_size", "layout"))
    batch, keys = PackedHeads.named("value", attributes).check(value)
    with or_else(f"cannot apply the weights {weights} to {heads} heads of {value}"):
        batch = same_sizes((batch, heads, keys), (*weights.sizes[:2], *weights.sizes[3:]))[0]
    rows = [batch, weights.sizes[2]]
    return value.with_shape(*(rows if layout == BATCH_MAJOR else rows[::-1]), heads * size)


@lowers("attention_context")
def attention_context(weights: Tensor, value: Tensor, *, context: Context) -> Tensor:
    heads = PackedHeads.named("value", context.attributes)
    return heads.merged(matmul(weights, heads.of(value)))


@gradient("attention_context")
def _context_gradient(g: Term, *operands: Term, attributes: Attributes) -> tuple[Term | None, ...]:
    heads = PackedHeads.named("value", attributes)
    by_head = g.reshape([*g.sizes[:2], heads.count, heads.size]).transpose(heads.by_head)
    return vjp(lambda x, value: apply("matmul", x, heads.of_term(value)), by_head, *operands)


def _require_one_float(*types: TensorType) -> None:
    dtypes = dict.fromkeys(x.dtype for x in types)
    if len(dtypes) > 1 or types[0].dtype.kind != "f":
        raise Error(f"needs floats of one dtype, not {' and '.join(map(str, dtypes))}")


@dataclass(frozen=True)
class SoftmaxSteps:
    names: tuple[str, ...]

    def check(self, operands: Sequence[TensorType], scores: TensorType) -> None:
        ends = list(itertools.accumulate(OPERANDS_OF_STEP[step] for step in self.names))
        if (needed := max(ends, default=0)) != len(operands):
            raise Error(f"needs {needed} operands for its steps, not {len(operands)}")
        _require_one_float(scores, *(operands[end - 1] for end in ends))  # not of a mask
        for operand in operands:
            with or_else(f"cannot broadcast {operand} to {scores}"):
                stretches_to(operand, scores.sizes)

    def __call__(self, score: Scalar, *elements: Scalar) -> Scalar:
        remaining = iter(elements)
        for step in self.names:
            score = _STEPS[step](score, *itertools.islice(remaining, OPERANDS_OF_STEP[step]))
        return score


define("masked_softmax", "x operands* -> y", Trait.OURS, steps=SOFTMAX_STEPS)


@type_rule("masked_softmax")
def _masked_softmax(
    x: TensorType, operands: Sequence[TensorType], *, steps: tuple[str, ...]
) -> TensorType:
    SoftmaxSteps(steps).check(operands, x)
    axis_index(-1, x.rank)
    return x.with_shape(*broadcast(x.sizes, *(operand.sizes for operand in operands)))


@lowers("masked_softmax")
def masked_softmax(x: Tensor, operands: list[Tensor], *, steps: tuple[str, ...]) -> Tensor:
    return activations.softmax(elementwise(SoftmaxSteps(steps), x, *operands, dtype=x.dtype))


def unfused_scores(steps: Sequence[str], scores: Term, *operands: Term) -> Term:
    """What a `masked_softmax` takes the softmax of."""
    remaining = iter(operands)
    for step in steps:
        scores = _STEPS_OF_TERMS[step](scores, *itertools.islice(remaining, OPERANDS_OF_STEP[step]))
    return scores


@gradient("masked_softmax")
def _masked_softmax_gradient(
    g: Term, x: Term, operands: list[Term], *, steps: tuple[str, ...]
) -> tuple[Term | None, list[Term | None]]:
    def unfused(*terms: Term) -> Term:
        return apply("softmax", unfused_scores(steps, *terms))

    of_scores, *of_operands = vjp(unfused, g, x, *operands)
    return of_scores, of_operands


define(
    "layer_normalization",
    "x gamma? beta? -> y",
    Trait.OURS,
    axis=INT,
    epsilon=FLOAT,
    check=_are_in_range,
)


@type_rule("layer_normalization")
def _layer_norm(x: TensorType, *affine: TensorType | None, axis: int) -> TensorType:
    parameters = [parameter for parameter in affine if parameter]
    _require_one_float(x, *parameters)
    normalized = x.sizes[axis_index(axis, x.rank) :]
    for parameter in parameters:
        has_sizes(parameter, *normalized)
    return x


@lowers("layer_normalization")
def layer_normalization(
    x: Tensor, gamma: Tensor | None, beta: Tensor | None, *, axis: int, epsilon: float
) -> Tensor:
    """A second mean takes up what the first lost to rounding, so a large one costs no accuracy."""
    parameters = [parameter for parameter in (gamma, beta) if parameter is not None]
    source = loops(*x.shape)
    axis = axis_index(axis, x.rank)
    rows, count = source[:axis], product(x.shape[axis:])
    dtype = working_dtype(x.dtype)

    def share(element: Scalar) -> Scalar:
        return element.to(dtype) * (1 / size_as(count, dtype))

    def deviation(element: Scalar, total: Scalar) -> Scalar:
        return element - share(total)

    def square(element: Scalar, total: Scalar) -> Scalar:
        # Divided first, the squares overflow only if the variance does.
        distance = deviation(element, total)
        return share(distance) * distance

    def add_moments(element: Scalar, total: Scalar, first: Scalar, second: Scalar) -> list[Scalar]:
        return [first + deviation(element, total), second + square(element, total)]

    reads = [Read(x, *source)]
    totals = fold(SUM, rows, reads, lambda e: e, dtype, longest_plain=LONGEST_NARROW_SUM)
    reads.append(Read(totals, *rows))
    if is_within(count, LONGEST_NARROW_SUM):
        zeros = full(x.shape[:axis], 0, dtype)
        others = full(x.shape[:axis], -0.0, dtype) if works_around("shared-start") else zeros
        moments = accumulate(rows, reads, add_moments, zeros, others)
    else:
        moments = [fold(SUM, rows, reads, term, dtype) for term in (deviation, square)]

    def normalize(
        element: Scalar, total: Scalar, first: Scalar, second: Scalar, *affine: Scalar
    ) -> Scalar:
        remainder, squares = share(first), second.to(dtype)
        variance = select(squares < math.inf, maximum(squares - remainder * remainder, 0), squares)
        y = (element - share(total) - remainder) * (1 / sqrt(variance + epsilon))
        y = y if gamma is None else y * affine[0]
        return y if beta is None else y + affine[-1]

    reads += [Read(moment, *rows) for moment in moments]
    reads += [Read(parameter, *source[axis:]) for parameter in parameters]
    return generate(source, reads, normalize, x.dtype)


define("bias_gelu", "x bias -> y", Trait.OURS, approximation=one_of(*GELUS))


@type_rule("bias_gelu")
def _bias_gelu(x: TensorType, bias: TensorType) -> TensorType:
    _require_one_float(x, bias)
    has_sizes(bias, size_at(x, -1))
    return x


@lowers("bias_gelu")
def bias_gelu(x: Tensor, bias: Tensor, *, approximation: str) -> Tensor:
    gelu = SCALAR_RULES[GELUS[approximation]]
    return elementwise(lambda element, b: gelu(element + b), x, along(bias, -1, x))


@gradient("bias_gelu")
def _bias_gelu_gradient(
    g: Term, x: Term, bias: Term, *, approximation: str
) -> tuple[Term | None, ...]:
    return vjp(lambda x, bias: apply(GELUS[approximation], x + bias), g, x, bias)
