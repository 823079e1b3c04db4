"""Tensors that a program makes from Python values. It may write to these, and to no others."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any


class Temporaries:
    def __init__(self) -> None:
        self._tensors: dict[int, Any] = {}

    def __contains__(self, tensor: Any) -> bool:
        return id(tensor) in self._tensors

    def create(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        tensor = function(*args, **kwargs)
        self._tensors[id(tensor)] = tensor
        return tensor

    def expose(self, method: Callable[..., Any], tensor: Any, /, *args: Any, **kwargs: Any) -> Any:
        """Python gets at the tensor's memory, where it would not see a traced write."""
        self._tensors.pop(id(tensor), None)
        return method(tensor, *args, **kwargs)
