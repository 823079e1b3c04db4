"""Joins the verdicts of a bump that ran in parts."""

from __future__ import annotations

import shutil
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from oneflow_iree.checks.bump.verdict import Cause, Verdict
from oneflow_iree.checks.shards import check_whole, read_shard
from oneflow_iree.support.errors import Error


def read_shards(folders: Sequence[Path]) -> dict[Path, Verdict]:
    verdicts = {folder: read_shard(folder, Verdict) for folder in folders}
    for folder, verdict in verdicts.items():
        if verdict.shard is None:
            raise Error(f"the shard in {folder} did not run: {verdict.obstacle}")
    check_whole([x.shard for x in verdicts.values() if x.shard])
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
