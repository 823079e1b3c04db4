"""A compiled module with its weights, in whichever runtime its device has."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from oneflow_iree.errors import ExecutionError, InputError
from oneflow_iree.tensor_types import Array, TensorType

_GUARD_MESSAGE = re.compile(r"\[\[(.*?)\]\](?!\])", re.DOTALL)


class Runtime(Protocol):
    def invoke(
        self, function: str, inputs: Sequence[Array], outputs: Sequence[TensorType]
    ) -> list[Array]:
        """Take contiguous arrays and give new ones, none of them empty."""


@dataclass(frozen=True)
class Executable:
    runtime: Runtime

    def call(
        self, function: str, inputs: Sequence[Array], outputs: Sequence[TensorType]
    ) -> list[Array]:
        """The results share no memory with the inputs, the weights or each other."""
        passed = [np.asarray(array, order="C") for array in inputs if array.size]
        returned = [output for output in outputs if not output.is_empty]
        try:
            results = iter(self.runtime.invoke(function, passed, returned))
        except ExecutionError as error:
            if guard := _GUARD_MESSAGE.search(str(error)):
                raise InputError(guard[1]) from None
            raise
        return [np.empty(t.shape, t.dtype) if t.is_empty else next(results) for t in outputs]
