"""The functions that make a global tensor, or a local one of it. OneFlow cannot trace them all."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from oneflow_iree.frontend.capture import placements
from oneflow_iree.frontend.decompositions.registry import decomposes
from oneflow_iree.frontend.framework import import_oneflow

Function = Callable[..., Any]


@decomposes(
    "Tensor.to_global", "Tensor.local_to_global", "Tensor.global_to_global", takes_global=True
)
def to_global(
    _: Function,
    x: Any,
    placement: Any = None,
    sbp: Any = None,
    *,
    grad_sbp: Any = None,
    check_meta: bool = True,
    copy: bool = False,
) -> Any:
    if x.is_global:
        return placements.redistributed(x, placement, sbp, grad_sbp, copy)
    if placement is None or sbp is None:
        raise ValueError("a local tensor needs both placement and sbp to become global")
    return placements.to_global(x, placement, sbp, copy)


@decomposes("_C.to_global", takes_global=True)
def to_global_function(
    original: Function,
    x: Any,
    placement: Any,
    sbp: Any,
    grad_sbp: Any,
    check_meta: bool,
    copy: bool = False,
) -> Any:
    return to_global(original, x, placement, sbp, grad_sbp=grad_sbp, copy=copy)


@decomposes("Tensor.to_local", "_C.to_local", takes_global=True)
def to_local(original: Function, x: Any, copy: bool = False) -> Any:
    return placements.to_local(x, copy) if x.is_global else original(x)


@decomposes("_C.global_constant", "_C.global_tensor_constant", "_C.global_empty")
@decomposes("_C.global_arange")
def made_locally(original: Function, *args: Any, **options: Any) -> Any:
    """Only the local forms take dynamic sizes and tensors' values."""
    local = getattr(import_oneflow()._C, original.__name__.removeprefix("global_"))
    return local(*args, **options)
