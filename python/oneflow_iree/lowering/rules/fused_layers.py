"""Softmax, layer normalisation and GELU, each with the elementwise ops that were fused into it."""

import itertools
import math
import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from oneflow_iree.ir.ops.attention import GELUS, LONGEST_NARROW_SUM, OPERANDS_OF_STEP
from oneflow_iree.ir.types import DType
from oneflow_iree.lowering.builder import (
    SUM,
    Read,
    Scalar,
    Size,
    Tensor,
    accumulate,
    along,
    axis_index,
    broadcast_shape,
    elementwise,
    fold,
    full,
    generate,
    loops,
    maximum,
    product,
    select,
    size_as,
    working_dtype,
)
from oneflow_iree.lowering.builder.folds import is_within
from oneflow_iree.lowering.builder.functions import sqrt
from oneflow_iree.lowering.builder.tensors import type_of
from oneflow_iree.lowering.registry import SCALAR_RULES, lowers
from oneflow_iree.lowering.rules import activations
from oneflow_iree.support.errors import Error

_STEPS: dict[str, Callable[..., Scalar]] = {
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "divide": operator.truediv,
    "fill": lambda x, mask, value: select(mask, value, x),
    "keep": lambda x, mask, value: select(mask, x, value),
}


def require_floats(*tensors: Tensor) -> None:
    _require_one_float(*(x.dtype for x in tensors))


def _require_one_float(first: DType, *others: DType) -> None:
    if first.kind != "f" or any(x != first for x in others):
        dtypes = " and ".join(dict.fromkeys(map(str, (first, *others))))
        raise Error(f"needs floats of one dtype, not {dtypes}")


@dataclass(frozen=True)
class SoftmaxSteps:
    names: tuple[str, ...]

    def check(self, operands: Sequence[Tensor], shape: Sequence[Size], dtype: DType) -> None:
        """The scores have this shape and dtype."""
        ends = list(itertools.accumulate(OPERANDS_OF_STEP[step] for step in self.names))
        if (needed := max(ends, default=0)) != len(operands):
            raise Error(f"needs {needed} operands for its steps, not {len(operands)}")
        _require_one_float(dtype, *(operands[end - 1].dtype for end in ends))  # not of a mask
        scores = type_of(shape, dtype)
        for operand in operands:
            if type_of(broadcast_shape(shape, operand.shape), dtype).shape != scores.shape:
                raise Error(f"cannot broadcast {operand.type} to {scores}")

    def __call__(self, score: Scalar, *elements: Scalar) -> Scalar:
        remaining = iter(elements)
        for step in self.names:
            score = _STEPS[step](score, *itertools.islice(remaining, OPERANDS_OF_STEP[step]))
        return score


@lowers("masked_softmax")
def masked_softmax(x: Tensor, operands: list[Tensor], *, steps: tuple[str, ...]) -> Tensor:
    apply_steps = SoftmaxSteps(steps)
    apply_steps.check(operands, x.shape, x.dtype)
    return activations.softmax(elementwise(apply_steps, x, *operands, dtype=x.dtype))


@lowers("layer_normalization")
def layer_normalization(
    x: Tensor, gamma: Tensor | None, beta: Tensor | None, *, axis: int, epsilon: float
) -> Tensor:
    """A second mean takes up what the first lost to rounding, so a large one costs no accuracy."""
    parameters = [parameter for parameter in (gamma, beta) if parameter is not None]
    require_floats(x, *parameters)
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
        moments = accumulate(rows, reads, add_moments, zeros, zeros)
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


@lowers("bias_gelu")
def bias_gelu(x: Tensor, bias: Tensor, *, approximation: str) -> Tensor:
    require_floats(x, bias)
    gelu = SCALAR_RULES[GELUS[approximation]]
    return elementwise(lambda element, b: gelu(element + b), x, along(bias, -1, x))
