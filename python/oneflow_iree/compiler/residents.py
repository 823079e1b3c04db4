"""Which of a model's specializations stay loaded.

They share the weights that we hand to IREE. But IREE packs some of them again for each module,
and any device but this process's CPU gets a copy of all. Only those copies need a limit.
"""

from __future__ import annotations

import threading
import weakref
from functools import partial

from oneflow_iree.ir import Graph, Op, Trait
from oneflow_iree.runtime.executable import Executable
from oneflow_iree.runtime.jobs import Connection
from oneflow_iree.support.process import renew_in_forks

_MOST_LOADED = 128
_MOST_COPIES = 4
_NEGLIGIBLE_BYTES = 32 << 20


def copied_bytes(program: Graph, connection: Connection) -> int:
    """At most how many bytes of weights the loaded module holds for itself."""
    shares_memory = (connection.driver_in_process or "").startswith("local-")
    weights = (op.result for op in program.ops() if op.name == "variable")
    return sum(
        x.type.size * x.type.dtype.itemsize
        for x in weights
        if not (shares_memory and all(map(_reads_in_place, x.users)))
    )


def _reads_in_place(op: Op | None) -> bool:
    return op is not None and (op.has(Trait.READS_IN_PLACE) or op.name in ("gather", "embedding"))


class Residents:
    """Unloads the modules that were loaded first. Their next call loads them again."""

    def __init__(self) -> None:
        self._sizes: weakref.WeakKeyDictionary[Executable, int] = weakref.WeakKeyDictionary()
        self._lock = threading.Lock()
        renew_in_forks(self)

    def renew_after_fork(self) -> None:
        self._lock = threading.Lock()

    def admit(self, executable: Executable, size: int) -> None:
        executable.on_load = partial(self._make_room, size)
        executable.load()

    def _make_room(self, size: int, loaded: Executable) -> None:
        with self._lock:
            sizes = self._sizes
            sizes.pop(loaded, None)
            sizes[loaded] = size
            most = max(_MOST_COPIES * max(sizes.values()), _NEGLIGIBLE_BYTES)
            while len(sizes) > _MOST_LOADED or sum(sizes.values()) > most:
                del sizes[oldest := next(iter(sizes))]
                oldest.unload()
