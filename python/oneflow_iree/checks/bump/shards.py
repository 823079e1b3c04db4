"""Joins the verdicts of a bump that ran in parts."""

from __future__ import annotations

import shutil
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import msgspec

from oneflow_iree.checks.bump.verdict import Cause, Verdict
from oneflow_iree.support.errors import Error
from oneflow_iree.support.files import read_bytes, write_bytes

SHARD_FILE = "shard.msgpack"
"""It lasts only until the merge, which the same release must do."""


def write_shard(verdict: Verdict, folder: Path) -> None:
    write_bytes(folder / SHARD_FILE, msgspec.msgpack.encode(verdict))


def read_shards(folders: Sequence[Path]) -> dict[Path, Verdict]:
    """Each shard of one bump must be there once, or a case could be lost."""
    verdicts = {folder: _read(folder) for folder in folders}
    for folder, verdict in verdicts.items():
        if verdict.shard is None:
            raise Error(f"the shard in {folder} did not run: {verdict.obstacle}")
    shards = [x.shard for x in verdicts.values() if x.shard]
    if len({(x.count, x.key) for x in shards}) > 1:
        raise Error(
            "the shards are not of one bump: their toolchains, processors, options or cases differ"
        )
    numbers = sorted(x.number for x in shards)
    if numbers != list(range(1, shards[0].count + 1)):
        given = ", ".join(map(str, numbers))
        raise Error(
            f"a merge needs each of the shards 1 to {shards[0].count} once, and has {given}"
        )
    return verdicts


def merge(shards: dict[Path, Verdict], output: Path) -> Verdict:
    """The reproducers are copied to `output`."""
    verdicts = list(shards.values())
    causes: dict[tuple[str, str], Cause] = {}
    for folder, verdict in shards.items():
        for cause in verdict.causes:
            if cause.folder:
                shutil.copytree(folder / cause.folder, output / cause.folder, dirs_exist_ok=True)
            if (known := causes.setdefault((cause.kind, cause.title), cause)) is not cause:
                known.cases += cause.cases
    return replace(
        verdicts[0],
        changes=sorted((x for y in verdicts for x in y.changes), key=lambda x: x.name),
        causes=sorted(causes.values(), key=lambda x: (-len(x.cases), x.cases[0])),
        bugs=sorted((x for y in verdicts for x in y.bugs), key=lambda x: x.name),
        obstacle=next((x.obstacle for x in verdicts if x.obstacle), None),
        notes=list(dict.fromkeys(x for y in verdicts for x in y.notes)),
        untried=sum(x.untried for x in verdicts),
        seconds=max(x.seconds for x in verdicts),
        toolchain_seconds=sum(x.toolchain_seconds for x in verdicts),
        shard=None,
    )


def _read(folder: Path) -> Verdict:
    if not (path := folder / SHARD_FILE).exists():
        raise Error(f"{folder} holds no finished shard; name the -o of a bump with --shard")
    try:
        return msgspec.msgpack.decode(read_bytes(path), type=Verdict)
    except msgspec.DecodeError as error:
        raise Error(f"{path} is damaged, or of another release: {error}") from None
