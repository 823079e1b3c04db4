"""Starts an engine's process and asks it things. Its crash or hang is an error like any other."""

from __future__ import annotations

import json
import os
import select
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import asdict, dataclass
from typing import IO, Any

from oneflow_iree.bench.engines.job import Job
from oneflow_iree.support import process
from oneflow_iree.support.environments import REFERENCE
from oneflow_iree.support.errors import Error

_THREAD_VARIABLES = ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS")
_SECONDS_BETWEEN_LOOKS = 1.0


@dataclass(frozen=True)
class Worker:
    _child: subprocess.Popen[bytes]
    _requests: IO[bytes]
    _answers: IO[bytes]
    _log: IO[bytes]
    _seconds: float

    def ask(self, request: str) -> Any:
        log_start = os.fstat(self._log.fileno()).st_size
        with suppress(BrokenPipeError):
            self._requests.write(f"{request}\n".encode())
        deadline = time.monotonic() + self._seconds
        # What the model has forked may hold the pipe open, so its end is no sure sign of a crash.
        while not self._has_answered() and self._child.poll() is None:
            if time.monotonic() > deadline:
                _end(self._child)
                raise Error(f"timed out after {self._seconds:g} s")
        if not (self._has_answered() and (line := self._answers.readline())):
            ending = process.describe_exit(self._child.wait())
            log = os.pread(self._log.fileno(), 1 << 20, log_start).decode(errors="replace")
            raise Error(f"its process {ending}\n{log}".strip())
        reply = json.loads(line)
        if "error" in reply:
            raise Error(reply["error"])
        return reply["answer"]

    def _has_answered(self) -> bool:
        return bool(select.select([self._answers], [], [], _SECONDS_BETWEEN_LOOKS)[0])


@contextmanager
def started(job: Job, seconds: float, *, with_pytorch: bool = False) -> Iterator[Worker]:
    """`seconds` is the limit for each request."""
    with ExitStack() as stack:
        python = REFERENCE.python if with_pytorch else sys.executable
        variables = REFERENCE.variables() if with_pytorch else dict(os.environ)
        variables |= dict.fromkeys(_THREAD_VARIABLES, str(job.threads))
        # A killed process cannot clear up, and torch.compile must not find its own cache.
        variables |= {"TMPDIR": job.folder, "TORCHINDUCTOR_CACHE_DIR": str(job.file("inductor"))}
        log = stack.enter_context(tempfile.TemporaryFile())
        (its_requests, requests), (answers, its_answers) = os.pipe(), os.pipe()
        ends = [
            stack.enter_context(open(x, mode, 0)) for x, mode in ((requests, "wb"), (answers, "rb"))
        ]
        command = [python, "-m", f"{__package__}.serving", json.dumps(asdict(job))]
        try:
            child = subprocess.Popen(
                [*command, str(its_requests), str(its_answers)],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                env=variables,
                start_new_session=True,
                pass_fds=(its_requests, its_answers),
            )
        finally:
            os.close(its_requests)
            os.close(its_answers)
        stack.callback(_end, child)
        yield Worker(child, ends[0], ends[1], log, seconds)


def _end(child: subprocess.Popen[bytes]) -> None:
    with suppress(ProcessLookupError):
        os.killpg(child.pid, signal.SIGKILL)
    child.wait()
