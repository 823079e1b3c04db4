"""The file that one part of a bump or of a fuzzer's run leaves for a merge.

It lasts only until the merge, which the same release must do.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from oneflow_iree.support.errors import Error
from oneflow_iree.support.files import read_bytes, write_bytes

T = TypeVar("T")

SHARD_FILE = "shard.msgpack"


@dataclass(frozen=True)
class Shard:
    number: int
    count: int
    key: str
    """Stands for the whole of the work, so it is the same in each part."""


def write_shard(content: object, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    write_bytes(folder / SHARD_FILE, msgspec.msgpack.encode(content))


def read_shard(folder: Path, kind: type[T], hook: Callable[[type, Any], Any] | None = None) -> T:
    if not (path := folder / SHARD_FILE).exists():
        raise Error(f"{folder} holds no finished shard; name the -o of a run with --shard")
    try:
        return msgspec.msgpack.decode(read_bytes(path), type=kind, dec_hook=hook)
    except msgspec.DecodeError as error:
        raise Error(f"{path} is damaged, or of another command or release: {error}") from None


def check_whole(shards: Sequence[Shard]) -> None:
    """Each must be there once, or a case could be lost."""
    if len({(x.count, x.key) for x in shards}) > 1:
        raise Error(
            "the shards are not of one run: their toolchains, processors, options or cases differ"
        )
    numbers = sorted(x.number for x in shards)
    if numbers != list(range(1, shards[0].count + 1)):
        given = ", ".join(map(str, numbers))
        raise Error(
            f"a merge needs each of the shards 1 to {shards[0].count} once, and has {given}"
        )
