"""Runs jobs through a POSIX shell, here or over SSH. Either way it is the same script.

The script watches its input. So a job is ended and its folder removed even if we are killed.
"""

from __future__ import annotations

import io
import os
import selectors
import shlex
import signal
import subprocess
import tarfile
import tempfile
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass

from oneflow_iree.runtime.jobs import Job, Reply, SharedFile
from oneflow_iree.support import process
from oneflow_iree.support.errors import DeviceError

SECONDS_TO_ANSWER = 60
_CANNOT_START = (126, 127)
# A login may print anything before it.
_ENDED = b"\noneflow-iree status: "

_SCRIPT = """
work=$(mktemp -d "${{TMPDIR:-/tmp}}/oneflow-iree-XXXXXX") || exit
trap 'cd /; rm -rf "$work"' EXIT
trap 'exit 1' HUP INT PIPE TERM
cd "$work" || exit
{links}
head -c {size} | tar -xmf - || exit
exec 3<&0
{command} </dev/null >stdout 2>stderr 3<&- &
job=$!
(read -r _ <&3; cd /; rm -rf "$work"; kill -s KILL $job; kill -s KILL -- -$$) >/dev/null 2>&1 &
watcher=$!
wait $job 2>/dev/null
status=$?
kill -s KILL $watcher
wait $watcher 2>/dev/null
printf '{ended}%s\\n' $status
set -- stdout stderr
for name in {outputs}; do [ ! -f "$name" ] || set -- "$@" "$name"; done
tar -cf - "$@"
"""

_SECONDS_BETWEEN_LOOKS = 0.1
_SECONDS_TO_CLEAR_UP = 5
_READ_BYTES = 1 << 20


class Machine:
    """Where scripts run. This is the local one, and `SshMachine` is another."""

    is_remote = False

    def run(
        self,
        script: str,
        chunks: Iterable[bytes],
        seconds: float,
        is_cancelled: Callable[[], bool] = bool,
    ) -> Exchange:
        """`chunks` is its input, and may be read more than once."""
        return exchange(["/bin/sh", "-c", script], chunks, seconds, is_cancelled)

    def place_of(self, file: SharedFile) -> str:
        """A word for the shell."""
        return shlex.quote(str(file.local_path))

    def run_with_files(
        self, script: str, chunks: Sequence[bytes], job: Job, is_cancelled: Callable[[], bool]
    ) -> Exchange:
        """Run a script once the job's shared files are in their places."""
        return self.run(script, chunks, job.seconds, is_cancelled)


@dataclass(frozen=True)
class ShellLauncher:
    machine: Machine
    command_for: Callable[[str], Sequence[str]]
    """From a program's name to the words that start it on the device."""
    is_toolchains_own: bool
    """Otherwise it is the device's fault if a program cannot start."""

    @property
    def is_remote(self) -> bool:
        return self.machine.is_remote

    def run(self, job: Job, is_cancelled: Callable[[], bool] = bool) -> Reply:
        archive = _packed(job.inputs)
        script = _SCRIPT.format(
            links="\n".join(
                f"ln -s {self.machine.place_of(file)} {shlex.quote(name)} || exit"
                for name, file in job.shared.items()
            ),
            size=len(archive),
            command=shlex.join([*self.command_for(job.program), *job.flags]),
            ended=_ENDED.decode(),
            outputs=shlex.join(job.outputs),
        )
        done = self.machine.run_with_files(script, [archive], job, is_cancelled)
        if done.status is None:
            if self.is_remote and not is_cancelled():
                self._check_it_answers()
            return Reply(process.Finished("", "", f"timed out after {job.seconds:g} s", "time-out"))
        status, _, results = done.stdout.partition(_ENDED)[2].partition(b"\n")
        if done.status or not status.isdigit():
            ending = process.describe_exit(done.status)
            raise DeviceError(f"the shell that ran {job.program} {ending}: {done.stderr}")
        files = _unpacked(results)
        stdout, stderr = (files.pop(x, b"").decode(errors="replace") for x in ("stdout", "stderr"))
        if not self.is_toolchains_own and int(status) in _CANNOT_START:
            raise DeviceError(f"it cannot start {job.program}: {stderr.strip()}")
        return Reply(process.Finished.of(_as_python_has_it(int(status)), stdout, stderr), files)

    def _check_it_answers(self) -> None:
        """Otherwise a lost machine would pass for a program that hangs."""
        if self.machine.run("exit 0", [], SECONDS_TO_ANSWER).status is None:
            raise DeviceError("it has stopped answering")


def _as_python_has_it(status: int) -> int:
    """A shell reports a signal as 128 plus its number."""
    return 128 - status if 128 < status < 128 + signal.NSIG else status


def _packed(files: Mapping[str, bytes]) -> bytes:
    content = io.BytesIO()
    with tarfile.open(fileobj=content, mode="w", format=tarfile.GNU_FORMAT) as archive:
        # BusyBox refuses an archive with no member.
        for name, data in {"stdout": b"", **files}.items():
            member = tarfile.TarInfo(name)
            member.size = len(data)
            archive.addfile(member, io.BytesIO(data))
    return content.getvalue()


def _unpacked(content: bytes) -> dict[str, bytes]:
    try:
        with tarfile.open(fileobj=io.BytesIO(content), mode="r:") as archive:
            streams = ((x.name, archive.extractfile(x)) for x in archive if x.isfile())
            return {name: stream.read() for name, stream in streams if stream}
    except tarfile.TarError as error:
        raise DeviceError(f"the job's results came back damaged: {error}") from None


@dataclass(frozen=True)
class Exchange:
    status: int | None
    """None if it ran out of time, or was cancelled."""
    stdout: bytes
    stderr: str


def exchange(
    command: Sequence[str],
    chunks: Iterable[bytes],
    seconds: float,
    is_cancelled: Callable[[], bool] = bool,
) -> Exchange:
    """Feed a command and collect what it prints. Its input stays open until it is to end."""
    with tempfile.TemporaryFile() as log:
        try:
            child = subprocess.Popen(
                command,
                bufsize=0,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                start_new_session=True,
            )
        except OSError as error:
            raise DeviceError(f"cannot run {command[0]}: {error.strerror}") from error
        deadline = time.monotonic() + seconds
        try:
            printed = _pump(child, chunks, lambda: time.monotonic() > deadline or is_cancelled())
        finally:
            _end(child)
        log.seek(0)
        status = None if printed is None else child.returncode
        return Exchange(status, printed or b"", log.read().decode(errors="replace").strip())


def _pump(
    child: subprocess.Popen[bytes], chunks: Iterable[bytes], gives_up: Callable[[], bool]
) -> bytes | None:
    assert child.stdin is not None
    assert child.stdout is not None
    waiting, unsent, printed = filter(None, chunks), memoryview(b""), list[bytes]()
    os.set_blocking(child.stdin.fileno(), False)
    with selectors.DefaultSelector() as selector:
        selector.register(child.stdin, selectors.EVENT_WRITE)
        selector.register(child.stdout, selectors.EVENT_READ)
        while not gives_up():
            has_ended = child.poll() is not None
            ready = [key.fileobj for key, _ in selector.select(_SECONDS_BETWEEN_LOOKS)]
            if child.stdout in ready:
                printed.append(os.read(child.stdout.fileno(), _READ_BYTES))
            # Whatever it has left running may hold its output open.
            if printed[-1:] == [b""] or (has_ended and child.stdout not in ready):
                return b"".join(printed)
            if child.stdin in ready:
                try:
                    if not (unsent := unsent or memoryview(next(waiting, b""))):
                        selector.unregister(child.stdin)
                    unsent = unsent[os.write(child.stdin.fileno(), unsent) :]
                except BrokenPipeError:
                    waiting, unsent = filter(None, []), memoryview(b"")
    return None


def _end(child: subprocess.Popen[bytes]) -> None:
    for stream in filter(None, (child.stdin, child.stdout)):
        stream.close()
    try:
        child.wait(_SECONDS_TO_CLEAR_UP)
    except subprocess.TimeoutExpired:
        with suppress(ProcessLookupError):
            os.killpg(child.pid, signal.SIGKILL)
        child.wait()
