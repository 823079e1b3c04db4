"""The options that we add to `ssh`: only those that the user's own settings leave open."""

from __future__ import annotations

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from oneflow_iree.runtime.devices.exchange import exchange

_SECONDS_TO_READ = 60
# Without them, a board that has lost power would hang a test run.
_TIME_OUTS = {"ConnectTimeout": 30, "ServerAliveInterval": 10}
_NOT_SET = ("none", "0")


@dataclass(frozen=True)
class SshSettings:
    options: tuple[str, ...]
    """The user's, and ours."""
    seconds_to_connect: int
    """The user's own limit, or 0."""

    @classmethod
    def of(cls, host: str, options: Sequence[str]) -> SshSettings:
        """The command line beats any config file, so `ssh` is first asked what those say."""
        # What it prints on failure tells a dropped connection from a refused one.
        options = [option for option in options if option != "-q"]
        found = exchange(["ssh", "-v", *options, "-G", "--", host], [], _SECONDS_TO_READ)
        values = dict(
            re.findall(r"^(\w+) (.*)", found.stdout.decode(errors="replace"), re.MULTILINE)
        )
        files = _text_of(re.findall(r"Reading configuration data ([^\r\n]*)", found.stderr))
        # A prompt would hang a test run.
        ours = ["-T", "-oBatchMode=yes", "-oLogLevel=ERROR"]
        for name, seconds in _TIME_OUTS.items():
            # `ssh -G` shows a limit that was turned off as one that was never set.
            is_off = re.search(
                rf'^\s*{name}[\s=]+"?(0|none)\b', files, re.IGNORECASE | re.MULTILINE
            )
            is_set = values.get(name.lower(), "0") not in _NOT_SET
            if not (is_set or is_off):
                ours.append(f"-o{name}={seconds}")
        limit = values.get("connecttimeout", "")
        return cls((*options, *ours), int(limit) if limit.isdecimal() else 0)


def _text_of(paths: Sequence[str]) -> str:
    texts = []
    for path in paths:
        with suppress(OSError):
            texts.append(Path(path).read_text(errors="replace"))
    return "\n".join(texts)
