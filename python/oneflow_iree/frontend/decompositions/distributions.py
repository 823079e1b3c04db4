"""OneFlow's random functions, as uniform draws and ordinary arithmetic. Each has its signature."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from oneflow_iree.frontend.capture.call import current_call
from oneflow_iree.frontend.capture.numbers import scalar_tensor
from oneflow_iree.frontend.decompositions.generators import (
    as_number,
    check_generator,
    integers,
    is_computed,
    mask,
    random_function,
    uniform,
)
from oneflow_iree.frontend.framework import import_oneflow, is_tracing


def _shape(sizes: Sequence[Any], size: Any = None) -> Sequence[Any]:
    """From the sizes, from one tuple of them, or from `size=`."""
    if bool(sizes) == (size is not None):
        raise TypeError("this needs one shape")
    given = size if size is not None else sizes[0] if len(sizes) == 1 else sizes
    return tuple(given) if isinstance(given, tuple | list) else (given,)


def _new(drawn: Any, requires_grad: bool) -> Any:
    return drawn.requires_grad_() if requires_grad else drawn


def _filled(x: Any, drawn: Any) -> Any:
    x[...] = drawn.to(x.dtype)
    return x


def _require(holds: Any, problem: str) -> None:
    """Of a tensor's values."""
    if is_tracing():
        current_call().require(holds.all(), problem)
    elif not holds.all():
        raise ValueError(problem)


def _exponential(shape: Sequence[Any], dtype: Any, device: Any = None) -> Any:
    """With a mean of 1, and in at least float32."""
    flow = import_oneflow()
    wide = flow.float32 if dtype in (flow.float16, flow.bfloat16) else dtype
    return 0.0 - (1.0 - uniform(shape, wide, device)).log()


def _standard_normal(shape: Sequence[Any], dtype: Any, device: Any) -> Any:
    """By the Box-Muller transform, and in at least float32."""
    radius = (_exponential(shape, dtype, device) * 2.0).sqrt()
    return radius * (uniform(shape, radius.dtype, device) * math.tau).cos()


def _between(low: Any, high: Any, shape: Sequence[Any], dtype: Any, device: Any = None) -> Any:
    """Integers in [low, high)."""
    flow, low, high = import_oneflow(), as_number(low), as_number(high)
    if not (isinstance(low, int) and isinstance(high, int)):
        raise TypeError("the bounds of random integers must be integers")
    if not low < high:
        raise ValueError("the lower bound of random integers must be less than the upper one")
    span = high - low
    if not is_computed(span) and span >= 2**63:
        raise ValueError("the bounds of random integers must be less than 2**63 apart")
    drawn = flow.fmod(integers(shape, device), scalar_tensor(span, flow.int64))
    return (drawn + scalar_tensor(low, flow.int64)).to(dtype)


@random_function("_C.rand")
def rand(
    *sizes: Any,
    size: Any = None,
    dtype: Any = None,
    device: Any = None,
    generator: Any = None,
    requires_grad: bool = False,
) -> Any:
    check_generator(generator)
    dtype = dtype or import_oneflow().get_default_dtype()
    return _new(uniform(_shape(sizes, size), dtype, device), requires_grad)


@random_function("_C.randn")
def randn(
    *sizes: Any,
    size: Any = None,
    dtype: Any = None,
    device: Any = None,
    generator: Any = None,
    requires_grad: bool = False,
) -> Any:
    check_generator(generator)
    dtype = dtype or import_oneflow().get_default_dtype()
    return _new(_standard_normal(_shape(sizes, size), dtype, device).to(dtype), requires_grad)


@random_function("_C.randn_like")
def randn_like(input: Any, *, dtype: Any = None, **options: Any) -> Any:
    return randn(input.shape, dtype=dtype or input.dtype, **options)


@random_function("_C.normal")
def normal(
    mean: Any,
    std: Any,
    size: Any,
    *,
    out: Any = None,
    dtype: Any = None,
    device: Any = None,
    generator: Any = None,
    requires_grad: bool = False,
) -> Any:
    check_generator(generator)
    shape, mean, std = _shape((), size), as_number(mean), as_number(std)
    if out is not None and (dtype not in (None, out.dtype) or tuple(out.shape) != shape):
        raise ValueError("out= must have the shape and the dtype of the numbers that normal draws")
    dtype = out.dtype if out is not None else dtype or import_oneflow().get_default_dtype()
    drawn = (_standard_normal(shape, dtype, device) * std + mean).to(dtype)
    return _new(drawn, requires_grad) if out is None else _filled(out, drawn)


@random_function("_C.randint")
def randint(
    *args: Any,
    dtype: Any = None,
    device: Any = None,
    generator: Any = None,
    requires_grad: bool = False,
    **named: Any,
) -> Any:
    check_generator(generator)
    low, high, size = _with_low(args, named, ("low", "high", "size"))
    dtype = dtype or import_oneflow().int64
    return _new(_between(low, high, _shape((), size), dtype, device), requires_grad)


@random_function("_C.randint_like")
def randint_like(x: Any, *args: Any, **options: Any) -> Any:
    named: dict[str, Any] = {name: options.pop(name) for name in ("low", "high") if name in options}
    return randint(*_with_low(args, named, ("low", "high")), x.shape, **options)


def _with_low(args: Sequence[Any], named: dict[str, Any], names: Sequence[str]) -> list[Any]:
    """The arguments in order. Without the first of them, it is 0."""
    own = names[len(args) + len(named) < len(names) :]
    if len(args) + len(named) != len(own) or set(named) != set(own[len(args) :]):
        raise TypeError(f"this takes {', '.join(names)}, and the first may be left out")
    return [0] * (len(names) - len(own)) + [*args, *(named[name] for name in own[len(args) :])]


@random_function("_C.randperm")
def randperm(
    n: Any,
    *,
    generator: Any = None,
    dtype: Any = None,
    device: Any = None,
    requires_grad: bool = False,
) -> Any:
    check_generator(generator)
    order = integers((as_number(n),), device)
    if is_tracing() or order.numel():  # Eager's sort of nothing divides by zero.
        order = order.argsort(0, descending=False)
    return _new(order.to(dtype or import_oneflow().int64), requires_grad)


@random_function("_C.uniform_")
def uniform_(x: Any, low: Any, high: Any) -> Any:
    flow, low, high = import_oneflow(), as_number(low), as_number(high)
    if not x.is_floating_point():
        return _filled(x, _between(int(low), int(high), x.shape, x.dtype))
    wide = flow.float64 if x.dtype == flow.float64 else flow.float32
    return _filled(x, uniform(x.shape, x.dtype).to(wide) * (high - low) + low)


@random_function("_C.exponential_")
def exponential_(x: Any, lambd: Any = 1.0, generator: Any = None) -> Any:
    check_generator(generator)
    if not (lambd := as_number(lambd)) > 0:
        raise ValueError("the rate of an exponential distribution must be positive")
    return _filled(x, _exponential(x.shape, x.dtype) / lambd)


@random_function("_C.bernoulli", "Tensor.bernoulli")
def bernoulli(
    input: Any, p: Any = None, *, dtype: Any = None, generator: Any = None, inplace: bool = False
) -> Any:
    check_generator(generator)
    flow, problem = import_oneflow(), "bernoulli takes probabilities between 0 and 1"
    if p is None:
        _require((input >= 0) & (input <= 1), problem)
        wide = flow.float32 if input.dtype == flow.float16 else input.dtype
        drawn = uniform(input.shape, wide) < input.to(wide)
    elif 0 <= (p := as_number(p)) <= 1:
        drawn = mask(input.shape, 1 - p)
    else:
        raise ValueError(problem)
    return _filled(input, drawn) if inplace else drawn.to(dtype or flow.float32)


@random_function("_C.bernoulli_", "Tensor.bernoulli_")
def bernoulli_(input: Any, p: Any = None, *, dtype: Any = None, generator: Any = None) -> Any:
    return bernoulli(input, p, dtype=dtype, generator=generator, inplace=True)


@random_function("_C.multinomial")
def multinomial(x: Any, num_samples: Any, replacement: bool = False, generator: Any = None) -> Any:
    """In float64, since float32 draws 0 too often among the words of a vocabulary."""
    check_generator(generator)
    flow, count = import_oneflow(), as_number(num_samples)
    if x.ndim not in (1, 2) or not x.is_floating_point():
        raise ValueError("multinomial takes a vector or a matrix of floats")
    if not count > 0 or not (replacement or count <= x.shape[-1]):
        raise ValueError(
            "multinomial draws at least one sample, and without replacement at most all categories"
        )
    weights = x.detach().to(flow.float64)
    total = weights.sum(-1, keepdim=True)
    _require(
        (weights >= 0) & (total > 0) & (total < math.inf),
        "multinomial takes finite weights that are not negative, and not all 0",
    )
    if replacement:
        sums = weights.cumsum(-1)
        # Each is below the last sum, so it falls to a category whose weight is not 0.
        points = uniform((*x.shape[:-1], count), flow.float64) * sums[..., -1:]
        return flow.searchsorted(sums, points, right=True)
    # The first to finish, if each waits for an exponential time at the rate of its weight.
    speeds = weights / _exponential(x.shape, flow.float64).clamp(min=2.0**-60)
    return speeds.argmax(-1, keepdim=True) if count == 1 else speeds.topk(count, -1)[1]


@random_function("_C.gumbel_softmax")
def gumbel_softmax(
    x: Any, tau: Any = 1.0, dim: int | None = None, hard: bool = False, generator: Any = None
) -> Any:
    check_generator(generator)
    flow = import_oneflow()
    dim = dim if dim is not None else 0 if x.ndim in (0, 1, 3) else 1  # As softmax chooses.
    noise = 0.0 - _exponential(x.shape, x.dtype).clamp(min=2.0**-60).log()
    soft = ((x + noise.to(x.dtype)) / as_number(tau)).softmax(dim)
    if not hard:
        return soft
    chosen = flow.scatter(flow.zeros_like(soft), dim, soft.argmax(dim, keepdim=True), 1.0)
    return chosen - soft.detach() + soft
