"""Refuses `tensordot` over axes that come from data, where OneFlow would blame the signature."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from oneflow_iree.frontend.capture.numbers import holds_unknown
from oneflow_iree.frontend.decompositions.registry import decomposes
from oneflow_iree.support.errors import Error


@decomposes("tensordot", takes_global=True)
def tensordot(original: Callable[..., Any], a: Any, b: Any, dims: Any = 2, out: Any = None) -> Any:
    if holds_unknown(dims):
        raise Error(
            "tensordot needs constant dims, since they decide its result's axes, but these come "
            "from a tensor's values; pass a number or lists"
        )
    return original(a, b, dims, out)
