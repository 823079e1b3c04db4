"""What the random functions share: three kinds of draw, and the rules for OneFlow's generators."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

from oneflow_iree.frontend.capture.draws import current_stream, draw, note_seeding, refuse
from oneflow_iree.frontend.capture.placements import on_local_tensors
from oneflow_iree.frontend.decompositions.registry import decomposes
from oneflow_iree.frontend.framework import import_oneflow, is_oneflow_tensor
from oneflow_iree.frontend.seeding import is_default_generator

Function = Callable[..., Any]


def random_function(*paths: str) -> Callable[[Function], Function]:
    """Stands for OneFlow's, in traces and in the eager runs that we compare with."""

    def register(function: Function) -> Function:
        def if_ours(original: Function, /, *args: Any, **kwargs: Any) -> Any:
            if current_stream() is None:
                return original(*args, **kwargs)
            return on_local_tensors(function, *args, **kwargs)

        decomposes(*paths, in_eager=True, takes_global=True)(if_ours)
        return function

    return register


def uniform(shape: Sequence[Any], dtype: Any, device: Any = None) -> Any:
    """In [0, 1)."""
    flow = import_oneflow()
    if not dtype.is_floating_point:
        raise TypeError(f"this draws floats, and cannot give {dtype}")
    wide = flow.float64 if dtype == flow.float64 else flow.float32
    drawn = draw("random_uniform", _zeros(shape, wide, device))
    if dtype == wide:
        return drawn
    steps = 2**11 if dtype == flow.float16 else 2**8  # To round might give 1.
    return ((drawn * steps).floor() / steps).to(dtype)


def mask(shape: Sequence[Any], rate: Any) -> Any:
    """Booleans, each of which is false with the probability `rate`."""
    flow = import_oneflow()
    if is_computed(rate):
        return uniform(shape, flow.float32) >= rate
    return draw("random_mask", _zeros(shape, flow.bool), rate=float(rate))


def integers(shape: Sequence[Any], device: Any = None) -> Any:
    """In [0, 2^63)."""
    return draw("random_integers", _zeros(shape, import_oneflow().int64, device))


def _zeros(shape: Sequence[Any], dtype: Any, device: Any = None) -> Any:
    where = {} if device is None else {"device": device}
    return import_oneflow()._C.constant(tuple(shape), 0, dtype=dtype, **where)


def as_number(value: Any) -> Any:
    """Where OneFlow wants a number, it also takes a tensor without axes."""
    if is_oneflow_tensor(value) and value.ndim:
        raise TypeError("this takes a number, and not a tensor with axes")
    return value.item() if is_oneflow_tensor(value) else value


def is_computed(number: Any) -> bool:
    """Whether only a call can tell it, as with a dynamic size or a tensor's `item()`."""
    return hasattr(number, "as_tensor")


def check_generator(generator: Any, is_for_dropout: bool = False) -> None:
    """Each `nn.Dropout` makes a generator that nobody seeds, and passes that."""
    if generator is None or is_default_generator(generator):
        return
    if not (is_for_dropout and generator.initial_seed() == _seed_of_new_generators()):
        refuse(
            "generator= cannot be followed, since a compiled model draws from one generator of "
            "its own; leave it out, and seed that one with flow.manual_seed"
        )


@functools.cache
def _seed_of_new_generators() -> int:
    return int(import_oneflow().Generator("cpu").initial_seed())


@decomposes("_oneflow_internal.manual_seed", takes_global=True)
def manual_seed(original: Function, /, *args: Any) -> Any:
    note_seeding()
    return original(*args)


@decomposes(
    *(f"_oneflow_internal.Generator.{x}" for x in ("manual_seed", "seed", "set_state")),
    takes_global=True,
)
def set_generator(original: Function, generator: Any, /, *args: Any) -> Any:
    if is_default_generator(generator):
        note_seeding()
    return original(generator, *args)
