"""A compiled module with its weights, in whichever runtime its device has."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from typing import Protocol

import numpy as np

from oneflow_iree.ir.types import Array, TensorType
from oneflow_iree.runtime.forks import renew_in_forks
from oneflow_iree.support.errors import ExecutionError, InputError

_GUARD_MESSAGE = re.compile(r"\[\[(.*?)\]\](?!\])", re.DOTALL)


class Runtime(Protocol):
    def invoke(
        self, function: str, inputs: Sequence[Array], outputs: Sequence[TensorType]
    ) -> list[Array]:
        """Take contiguous arrays and give new ones, none of them empty."""

    def abandon(self) -> None:
        """In a forked child: never touch what belongs to the parent, not even to free it."""


class Executable:
    """A module has no state. So it can be unloaded at any time, and the next call loads it."""

    def __init__(self, load: Callable[[], Runtime]) -> None:
        self._load = load
        self._runtime: Runtime | None = None
        self.on_load: Callable[[Executable], None] = lambda _: None
        renew_in_forks(self)

    def load(self) -> Runtime:
        runtime = self._runtime = self._runtime or self._load()
        self.on_load(self)
        return runtime

    def unload(self) -> None:
        self._runtime = None

    def renew_after_fork(self) -> None:
        if self._runtime:
            self._runtime.abandon()
            self.unload()

    def call(
        self, function: str, inputs: Sequence[Array], outputs: Sequence[TensorType]
    ) -> list[Array]:
        """The results share no memory with the inputs, the weights or each other."""
        passed = [np.asarray(array, order="C") for array in inputs if array.size]
        returned = [output for output in outputs if not output.is_empty]
        try:
            results = iter((self._runtime or self.load()).invoke(function, passed, returned))
        except ExecutionError as error:
            if guard := _GUARD_MESSAGE.search(str(error)):
                raise InputError(guard[1]) from None
            raise
        return [np.empty(t.shape, t.dtype) if t.is_empty else next(results) for t in outputs]
