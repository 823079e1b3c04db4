"""Checks shapes before OneFlow broadcasts them: in a trace, a mismatch would abort the process."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from oneflow_iree.frontend.framework import is_oneflow_tensor
from oneflow_iree.frontend.marks import Mark, mark
from oneflow_iree.support.errors import Error

_OPERATORS = "add sub mul truediv floordiv mod pow and or xor iadd isub imul itruediv ipow"
_COMPARISONS = "eq ne lt le gt ge"
_FUNCTIONS = (
    "add add_ sub sub_ mul mul_ div div_ pow fmod floor_divide atan2 addcmul addcdiv where "
    "maximum minimum max min greater greater_equal less less_equal not_equal isclose "
    "logical_and logical_or logical_xor"
)
BROADCASTING_FUNCTIONS = (
    *(f"__{name}__" for name in f"{_OPERATORS} {_COMPARISONS}".split()),
    *f"{_FUNCTIONS} {_COMPARISONS}".split(),
)


def check_broadcast(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    tensors = list(filter(is_oneflow_tensor, (*args, *kwargs.values())))
    shapes = [tuple(tensor.shape) for tensor in tensors]
    try:
        np.broadcast_shapes(*shapes)
    except ValueError:
        raise Error(f"cannot broadcast the shapes {' and '.join(map(str, shapes))}") from None
    result = function(*args, **kwargs)
    if tensors:
        mark(Mark.LOCATION, tensors[0])
    return result


def check_where(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """OneFlow also aborts if `y` has more axes than both other tensors, so those get as many."""
    given = (*args, *kwargs.values())
    if len(given) != 3 or not all(map(is_oneflow_tensor, given)):
        return check_broadcast(function, *args, **kwargs)
    y = kwargs.get("y", args[-1] if args else given[-1])
    if sum(x.ndim >= y.ndim for x in given) > 1:
        return check_broadcast(function, *args, **kwargs)

    def widened(x: Any) -> Any:
        return x if x is y else x.reshape((1,) * (y.ndim - x.ndim) + tuple(x.shape))

    named = {name: widened(x) for name, x in kwargs.items()}
    return check_broadcast(function, *map(widened, args), **named)
