"""A machine behind the user's own `ssh`. It keeps modules and weights by their SHA-256."""

from __future__ import annotations

import functools
import random
import re
import shlex
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from oneflow_iree.runtime.devices.runtimes import shell_path
from oneflow_iree.runtime.devices.shell import Exchange, Machine, exchange
from oneflow_iree.runtime.jobs import DAYS_KEPT, Job, SharedFile
from oneflow_iree.support import process, progress
from oneflow_iree.support.errors import DeviceError

_SSH_FAILED, _FILES_MISSING = 255, 75
_USUAL_FOLDER = '"${XDG_CACHE_HOME:-$HOME/.cache}"/oneflow-iree'
# sshd drops new connections while too many others are logging in (its MaxStartups).
_DROPPED = re.compile(
    r"exchange_identification|^Connection (closed|reset) by \S+ port", re.MULTILINE
)
# A jump host's failures end in the same words, and would only happen again.
_LASTING = re.compile("denied|verification failed|open failed|Connection refused|resolve|timed out")
_SECONDS_TO_GET_IN = 30
_FIRST_PAUSE, _LONGEST_PAUSE = 0.25, 4
_dice = random.SystemRandom()
"""Callers that were forked, or seeded alike, must not all come back at once."""

_CHECK = """
for file in {files}; do
    name=${{file%:*}}
    if [ -f "$store/$name" ] && [ $(wc -c <"$store/$name") = "${{file#*:}}" ]; then
        touch -c "$store/$name"
    else
        printf '\\nmissing %s\\n' "$name"
        missing=1
    fi
done
[ -z "$missing" ] || exit {status}
"""
_RECEIVE = """
umask 077
mkdir -p "$store" || exit
find "$store" -type f -mtime +{days} -exec rm -f {{}} + 2>/dev/null
partial=$(mktemp "$store/.partial-XXXXXX") || exit
trap 'rm -f "$partial"' EXIT
trap 'exit 1' HUP INT PIPE TERM
head -c {size} >"$partial" && [ $(wc -c <"$partial") = {size} ] && mv "$partial" "$store/{name}"
"""

_SECONDS_TO_READ = 60
# Without them, a board that has lost power would hang a test run.
_TIME_OUTS = {"ConnectTimeout": 30, "ServerAliveInterval": 10}
_NOT_SET = ("none", "0")


@dataclass(frozen=True)
class SshMachine(Machine):
    host: str
    options: Sequence[str] = ()
    folder: str = ""
    is_remote = True

    def run(
        self,
        script: str,
        chunks: Iterable[bytes],
        seconds: float,
        is_cancelled: Callable[[], bool] = bool,
    ) -> Exchange:
        """A connection that is dropped before the login has run nothing, and is made again."""
        ssh = ["ssh", *self._settings.options, "--", self.host]
        folder = shell_path(self.folder) if self.folder else _USUAL_FOLDER
        store = f"store={folder}/device-files\ncase $store in /*) ;; *) store=$PWD/$store; esac\n"
        command = [*ssh, f"exec sh -c {shlex.quote(store + script)}"]
        to_connect, pause = self._settings.seconds_to_connect, _FIRST_PAUSE
        deadline = time.monotonic() + max(_SECONDS_TO_GET_IN, to_connect)
        while True:
            done = exchange(command, chunks, seconds + to_connect, is_cancelled)
            if done.status != _SSH_FAILED:
                return done
            is_dropped = _DROPPED.search(done.stderr) and not _LASTING.search(done.stderr)
            if not is_dropped or time.monotonic() > deadline:
                cause = done.stderr or "the connection was lost"
                raise DeviceError(f"ssh {self.host} failed: {cause}")
            time.sleep(_dice.uniform(pause / 2, pause))
            pause = min(2 * pause, _LONGEST_PAUSE)

    @functools.cached_property
    def _settings(self) -> SshSettings:
        return SshSettings.of(self.host, self.options)

    def place_of(self, file: SharedFile) -> str:
        return f'"$store"/{file.digest}'

    def run_with_files(
        self, script: str, chunks: Sequence[bytes], job: Job, is_cancelled: Callable[[], bool]
    ) -> Exchange:
        files = {file.digest: file for file in job.shared.values()}
        listed = " ".join(f"{digest}:{file.size}" for digest, file in files.items())
        script = "missing=" + _CHECK.format(files=listed, status=_FILES_MISSING) + script
        done = self.run(script, chunks, job.seconds, is_cancelled)
        if done.status != _FILES_MISSING:
            return done
        for digest in re.findall(
            r"^missing (\w+)$", done.stdout.decode(errors="replace"), re.MULTILINE
        ):
            self._send(files[digest], is_cancelled)
        return self.run(script, chunks, job.seconds, is_cancelled)

    def _send(self, file: SharedFile, is_cancelled: Callable[[], bool]) -> None:
        script = _RECEIVE.format(days=DAYS_KEPT, size=file.size, name=file.digest)
        with progress.step(f"Sending {file.path.name} ({file.size / 1e6:.1f} MB) to {self.host}"):
            done = self.run(script, file, process.time_limit(), is_cancelled)
        if done.status != 0:
            ending = "timed out" if done.status is None else process.describe_exit(done.status)
            raise DeviceError(f"sending {file.path.name} to {self.host} {ending}: {done.stderr}")


@dataclass(frozen=True)
class SshSettings:
    """We add only the options that the user's own settings leave open."""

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
