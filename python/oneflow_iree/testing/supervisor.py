"""Runs a file's cases in worker processes, so that a crash or a hang costs only its own case."""

from __future__ import annotations

import json
import os
import select
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Any

from oneflow_iree.runtime.devices import find_device
from oneflow_iree.support import process
from oneflow_iree.support.errors import Error
from oneflow_iree.testing.cases import ExpectedFailure
from oneflow_iree.testing.expected_failures import Listed
from oneflow_iree.testing.features import features_of
from oneflow_iree.testing.outcomes import Outcome
from oneflow_iree.toolchain import find_toolchain

_BATCH_SIZE = 40
_LOG_CHARACTERS = 3000
_LEAST_SECONDS_TO_LOAD = 300


@dataclass
class Supervisor:
    file: Path
    seconds_per_step: float
    record: Path | None = None
    """Where to keep each case's specimens."""
    _xfails: dict[str, ExpectedFailure | None] = field(default_factory=dict)
    _declared: list[str] = field(default_factory=list)

    def run(self, names: Sequence[str] | None, slow: bool) -> Iterator[Outcome]:
        """Run the named cases, or else all, but for the slow ones unless `slow`."""
        features, batch_size = features_of(find_toolchain(), find_device()), _BATCH_SIZE
        listed = Listed(self.file)
        ended: set[str] = set()
        while names is None or names:
            record = self.record and str(self.record)
            request = {"file": str(self.file), "names": names, "slow": slow, "record": record}
            count = len(ended)
            for outcome in self._run_worker(request | {"batch_size": batch_size}):
                ended.add(outcome.name)
                xfail = listed.failure_of(outcome.name, features) or self._xfails[outcome.name]
                yield outcome.given(xfail, features)
            listed.check_names(self._declared)
            if unknown := set(names or ()) - self._xfails.keys():
                raise Error(f"{self.file} has no case named '{min(unknown)}'")
            names = [name for name in self._xfails if name not in ended]
            if len(ended) == count and names:
                if batch_size == 1:
                    raise Error(f"the worker for {self.file} ends without running a case")
                batch_size = 1  # It died on a whole batch: find the case by running each alone.

    def _run_worker(self, request: dict[str, Any]) -> Iterator[Outcome]:
        reading, writing = os.pipe()
        command = [sys.executable, "-m", "oneflow_iree.testing.worker"]
        with (
            open(reading, "rb", buffering=0) as channel,
            tempfile.TemporaryFile() as log,
            # A worker that is killed cannot clear up.
            tempfile.TemporaryDirectory(
                prefix="oneflow-iree-", ignore_cleanup_errors=True
            ) as scratch,
        ):
            worker = subprocess.Popen(
                command,
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
                pass_fds=[writing],
                env={**os.environ, "TMPDIR": scratch},
            )
            os.close(writing)
            try:
                assert worker.stdin is not None
                with worker.stdin:
                    worker.stdin.write(json.dumps(request | {"channel": writing}).encode())
                yield from self._follow(worker, channel, log)
            finally:
                process.kill_tree(worker)

    def _follow(
        self, worker: subprocess.Popen[bytes], channel: IO[bytes], log: IO[bytes]
    ) -> Iterator[Outcome]:
        name, stage, log_start = None, "load", 0
        while (in_time := self._has_news(channel, stage)) and (line := channel.readline()):
            message = json.loads(line)
            event = message.pop("event")
            name, stage, log_start = None, "between cases", os.fstat(log.fileno()).st_size
            if event == "cases":
                self._declared = message["declared"]
                xfails = message["xfails"].items()
                self._xfails |= {key: x and ExpectedFailure(**x) for key, x in xfails}
            elif event == "step":
                name, stage = message["name"], message["stage"]
            else:
                yield Outcome(**message)
        if name is None and stage != "load":
            return
        ending = process.describe_exit(worker.wait()) if in_time else "ran out of time"
        output = os.pread(log.fileno(), 1 << 20, log_start).decode(errors="replace").strip()
        if name is None:
            raise Error(f"loading {self.file} {ending}\n{output[-_LOG_CHARACTERS:]}")
        status, kind = ("CRASH", "crash") if in_time else ("TIMEOUT", "time-out")
        detail = f"the process {ending}\n{output[:_LOG_CHARACTERS]}"
        yield Outcome(name, status, stage, detail, kind)

    def _has_news(self, channel: IO[bytes], stage: str) -> bool:
        # The compiler has a time limit of its own, and is ended by the worker.
        longer = {"load": _LEAST_SECONDS_TO_LOAD, "compile": 2 * process.time_limit()}
        seconds = max(self.seconds_per_step, longer.get(stage, 0)) + find_device().seconds_in_queue
        return bool(select.select([channel], [], [], seconds)[0])
