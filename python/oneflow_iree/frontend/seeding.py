"""Where a program's first key comes from: OneFlow's default generator, and `flow.manual_seed`."""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from oneflow_iree.frontend.forking import trace_lock
from oneflow_iree.frontend.framework import import_oneflow, to_array
from oneflow_iree.ir.types import INT64, Array

_KEYS = 2**62
"""So a key never wraps around."""


def new_key() -> Array:
    """Drawn from the default generator, which so moves on as it does for any draw."""
    flow = import_oneflow()
    with flow._oneflow_internal.lazy_mode.guard(False):
        return to_array(flow._oneflow_internal._C.randint(0, _KEYS, (1,))).reshape(()).copy()


def key_for(seed: int) -> Array:
    """A hash, since neighbouring keys are one stream, a draw apart."""
    return np.asarray(
        np.random.SeedSequence(seed % 2**64).generate_state(1, np.uint64)[0] >> np.uint64(2), INT64
    )


def is_default_generator(generator: Any) -> bool:
    defaults = map(import_oneflow()._oneflow_internal.default_generator, ("auto", "cpu"))
    return any(generator is x for x in defaults)


class _Seedings:
    """Counts the times that the default generator is seeded. Its state cannot tell us that."""

    def __init__(self) -> None:
        self.count, self._is_watching = 0, False

    def watch(self) -> None:
        """From now on, if OneFlow has been imported."""
        if self._is_watching or not sys.modules.get("oneflow"):
            return
        internals = import_oneflow()._oneflow_internal
        with trace_lock():  # A trace replaces these functions too, and then puts them back.
            if not self._is_watching:
                internals.manual_seed = self._counted(internals.manual_seed, lambda _: True)
                kind = internals.Generator
                kind.manual_seed = self._counted(kind.manual_seed, is_default_generator)
                self._is_watching = True

    def _counted(self, seed: Callable[..., Any], counts: Callable[[Any], bool]) -> Any:
        @functools.wraps(seed)
        def counted(first: Any, /, *args: Any) -> Any:
            result = seed(first, *args)
            self.count += counts(first)
            return result

        return counted


SEEDINGS = _Seedings()
