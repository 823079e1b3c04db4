"""Checks the shapes of the gradients that a program gives.

A trace follows this module as it does the program, so a check of dynamic sizes becomes a guard.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from oneflow_iree.frontend.framework import import_oneflow
from oneflow_iree.support.errors import Error


def seeds_for(outputs: Sequence[Any], given: Sequence[Any]) -> Sequence[Any]:
    """What `grad_outputs` stands for."""
    if not given and any(x.numel() != 1 for x in outputs):
        raise Error("a gradient of more than one element needs grad_outputs; or sum() it first")
    if given and not have_same_shapes(given, outputs):
        raise Error("grad_outputs must have one tensor for each output, of the same shape")
    return given or [import_oneflow().ones_like(x) for x in outputs]


def have_same_shapes(gradients: Sequence[Any], tensors: Sequence[Any]) -> bool:
    return [x.shape for x in gradients] == [x.shape for x in tensors]
