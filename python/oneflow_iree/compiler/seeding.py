"""Keeps the key of a model's generator in step with `flow.manual_seed`."""

from __future__ import annotations

from oneflow_iree.frontend.seeding import SEEDINGS, key_for, new_key
from oneflow_iree.ops.random import RANDOM_STATE
from oneflow_iree.runtime.state import State
from oneflow_iree.support.errors import Error


class Seeding:
    """After a `flow.manual_seed`, the model takes a new key when it next needs one."""

    def __init__(self, state: State) -> None:
        self._state, self._seen = state, SEEDINGS.count
        self.watch()

    def watch(self) -> None:
        """For each new specialization, which may be the first to draw."""
        if RANDOM_STATE in self._state.initial:
            SEEDINGS.watch()

    def catch_up(self) -> None:
        if self._seen != SEEDINGS.count:
            with self._state.lock:
                if self._seen != SEEDINGS.count and RANDOM_STATE in self._state.initial:
                    self._state.write({RANDOM_STATE: new_key()})
                self.forget()

    def forget(self) -> None:
        """The key has been set in another way, which overrides any seed before it."""
        self._seen = SEEDINGS.count

    def seed(self, seed: int) -> None:
        if type(seed) is not int:
            raise Error(f"a seed is an int, not a {type(seed).__name__}")
        if RANDOM_STATE in self._state.initial:
            self._state.write({RANDOM_STATE: key_for(seed)})
            self.forget()
