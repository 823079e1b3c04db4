"""Writes a corpus as a test suite that needs only IREE's own programs and a shell."""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

from oneflow_iree.checks.corpus.paths import config_on, on_path
from oneflow_iree.checks.corpus.replay import as_linalg
from oneflow_iree.checks.corpus.store import Corpus, Entry, Listing
from oneflow_iree.checks.reduce.portable import SCRIPT, write_portable
from oneflow_iree.compiler.config import Config
from oneflow_iree.support import progress
from oneflow_iree.support.errors import Error
from oneflow_iree.support.files import atomic_folder, digest, read_bytes

_RUNNER = "run-all.sh"
_HEADING = "#!/bin/sh\n# Written by oneflow-iree toolchain corpus."
_SCRIPT = f"""{_HEADING}
# Runs each case with the iree-compile and iree-run-module on the PATH, and lists those that fail.
cd "$(dirname "$0")" || exit
passed=0 failed=0
for script in */*/{SCRIPT}; do
    if "./$script" > "${{script%/*}}/log.txt" 2>&1; then
        passed=$((passed + 1))
    else
        failed=$((failed + 1))
        echo "FAIL: ${{script%/*}}"
    fi
done
echo "$passed passed, $failed failed"
[ "$failed" = 0 ]
"""


def check_export_folder(folder: Path) -> None:
    """It will be replaced."""
    is_ours = (folder / _RUNNER).is_file() and read_bytes(folder / _RUNNER).startswith(
        _HEADING.encode()
    )
    if folder.exists() and not is_ours and (not folder.is_dir() or any(folder.iterdir())):
        raise Error(f"{folder} would be replaced, and is not an earlier export; name a new folder")


def export(
    listings: Sequence[Listing],
    corpus: Corpus,
    config: Config,
    features: Collection[str],
    folder: Path,
) -> int:
    """Gives the number of folders. A case that should fail, or should be refused, gets none."""
    check_export_folder(folder)
    count = 0
    with atomic_folder(folder) as staging:
        for listing in listings:
            entries = {x.name: x for x in listing.entries if x.file and not x.mark_for(features)}
            with progress.step(f"Exporting {listing.test}"):
                count += _write(entries, corpus, config, staging / folder_name(listing.test))
        (staging / _RUNNER).write_text(_SCRIPT, encoding="utf-8")
        (staging / _RUNNER).chmod(0o755)
    return count


def folder_name(name: str) -> str:
    """A name can be any text."""
    return f"{re.sub(r'[^A-Za-z0-9]+', '-', name)[-80:].strip('-') or 'case'}-{digest(name)[:6]}"


def _write(entries: Mapping[str, Entry], corpus: Corpus, config: Config, folder: Path) -> int:
    count = 0
    for entry in entries.values():
        recording = corpus.recording(entry)
        for path in entry.paths if recording.raises is None else ():
            name, settings = on_path(entry.name, path), config_on(path, config)
            try:
                case = as_linalg([recording], settings)
            except Error:
                continue  # The target cannot take it.
            write_portable(folder / folder_name(name), case, settings, [name])
            count += 1
    return count
