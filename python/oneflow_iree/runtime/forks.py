"""What a forked child must make anew: it has its parent's memory, but none of its other threads."""

from __future__ import annotations

import os
import weakref
from typing import Protocol


class Renewable(Protocol):
    def renew_after_fork(self) -> None:
        """Replace each lock, which a thread of the parent may hold forever."""


_renewables: weakref.WeakSet[Renewable] = weakref.WeakSet()


def renew_in_forks(item: Renewable) -> None:
    _renewables.add(item)


def _renew_all() -> None:
    for item in list(_renewables):
        item.renew_after_fork()


os.register_at_fork(after_in_child=_renew_all)
