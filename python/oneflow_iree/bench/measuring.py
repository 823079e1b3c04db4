"""Measures a case of `bench`: its inputs, the machine it runs on, and the time of each engine.

Each engine has a process of its own. Their outputs must agree, and then they are timed in turn.
"""

from __future__ import annotations

import datetime
import os
import platform
import re
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import psutil

from oneflow_iree.bench.engines import ENGINES, OURS, worker
from oneflow_iree.bench.engines.worker import Job
from oneflow_iree.bench.peaks import measure_peaks
from oneflow_iree.bench.results import Case, Measurement
from oneflow_iree.bench.timing import alternate
from oneflow_iree.compiler.config import MOST_THREADS
from oneflow_iree.ir.types import Array
from oneflow_iree.models import flowvision_models
from oneflow_iree.models.inputs import parse_shape
from oneflow_iree.models.repositories import Repository
from oneflow_iree.models.resolve import is_transformer
from oneflow_iree.models.transformers.config import VisionConfig, parse_config
from oneflow_iree.runtime.devices import find_device
from oneflow_iree.support import progress
from oneflow_iree.support.environments import REFERENCE
from oneflow_iree.support.errors import Error
from oneflow_iree.support.files import array_file
from oneflow_iree.support.worker import Worker, WorkerDiedError
from oneflow_iree.toolchain import find_toolchain
from oneflow_iree.toolchain.target import host_target

_TRUTH = "eager"
_WARM_UP_ROUNDS = 1
_THREAD_VARIABLES = ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS")

_USUAL_SEQUENCE = 128


@dataclass(frozen=True)
class Method:
    peers: Sequence[str]
    rounds: int
    time_limit: float
    mismatch: Callable[[Array, Array], str | None]
    """How an output differs from the expected one, if it does."""


def measure(job: Job, method: Method) -> Case:
    """If an engine fails, its row says why. Raises `Error` if eager cannot run the model."""
    with ExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="oneflow-iree-"))
        job = replace(job, folder=folder)
        with progress.step(f"Opening {job.model}"), _process(job, method) as opener:
            try:
                with _dying_as_error():
                    facts = opener.call(worker.run, "on_oneflow.describe", job)
            except Error as error:
                raise Error(f"cannot open {job.model}: {error}") from None
        case = Case(job.model, facts["inputs"], facts["batch"], optimizer=job.optimizer)
        case.engines = {name: Measurement() for name in (OURS, *method.peers)}
        race = _Race(job, method, case, stack)
        if facts["runs_eagerly"]:
            race.start_and_check()
        else:
            race.start(OURS)
            for name in method.peers:
                case.engines[name].problem = "cannot run it: it has no Python source"
        race.run()
    return case


def _process(job: Job, method: Method, *, with_pytorch: bool = False) -> Worker:
    variables = REFERENCE.variables() if with_pytorch else dict(os.environ)
    variables |= dict.fromkeys(_THREAD_VARIABLES, str(job.threads))
    variables["TORCHINDUCTOR_CACHE_DIR"] = str(job.file("inductor"))  # It must start empty.
    python = REFERENCE.python if with_pytorch else sys.executable
    return Worker(method.time_limit, python=python, environment=variables)


@contextmanager
def _dying_as_error() -> Iterator[None]:
    try:
        yield
    except WorkerDiedError as death:
        report = f"its process {death}\n{death.log}".strip()
        raise Error(str(death) if death.is_hang else report) from None


@dataclass
class _Race:
    job: Job
    method: Method
    case: Case
    stack: ExitStack
    workers: dict[str, Worker] = field(default_factory=dict)

    def start(self, name: str) -> None:
        engine, row = ENGINES[name], self.case.engines[name]
        process = partial(_process, self.job, self.method, with_pytorch=engine.needs_pytorch)
        with self._as_row(name, "cannot run it"), progress.step(f"Starting {engine.title}"):
            built = {}
            if engine.build:
                with process() as builder:
                    built = builder.call(worker.run, engine.build, self.job)
            self.case.flops = self.case.flops or built.get("flops")
            self.workers[name] = self.stack.enter_context(process())
            row.version, seconds = self.workers[name].call(worker.load, engine.load, self.job)
            row.compile_seconds = sum(filter(None, [built.get("compile_seconds"), seconds])) or None

    def start_and_check(self) -> None:
        """OneFlow eager gives the expected outputs, even if it is not to be timed."""
        truth = self.case.engines.setdefault(_TRUTH, Measurement())
        self.start(_TRUTH)
        if truth.problem:
            raise Error(f"{self.job.model} cannot be checked: OneFlow eager {truth.problem}")
        if _TRUTH not in self.method.peers:
            del self.case.engines[_TRUTH]
            self.workers.pop(_TRUTH).stop()
        for name in [name for name in self.case.engines if name != _TRUTH]:
            self.start(name)
        self.case.checked_against = _TRUTH
        expected = self.job.arrays(ENGINES[_TRUTH].load)
        for name in [name for name in self.workers if name != _TRUTH]:
            with self._as_row(name, "differs from OneFlow eager"):
                self._check(self.job.arrays(ENGINES[name].load), expected)
        for name in self.workers if self.job.optimizer else ():
            self.case.engines[name].losses = self.job.arrays(ENGINES[name].load)[0].tolist()

    def _check(self, actual: Sequence[Array], expected: Sequence[Array]) -> None:
        if len(actual) != len(expected):
            raise Error(f"it gives {len(actual)} outputs, not {len(expected)}")
        for index, pair in enumerate(zip(actual, expected, strict=True)):
            if problem := self.method.mismatch(*pair):
                raise Error(f"output {index} {problem}")

    def run(self) -> None:
        names = [name for name in self.case.engines if name in self.workers]
        matmul = self.stack.enter_context(_process(self.job, self.method))
        with progress.step(f"Timing {self.case.name}"), _dying_as_error():
            matmul.call(worker.load, "worker.matmul", self.job)
            timers = [partial(matmul.call, worker.take_turn)]
            timers += [partial(self._turn, name) for name in names]
            alternate(timers, _WARM_UP_ROUNDS)
            matmul_seconds, *samples = alternate(timers, self.method.rounds)
        if find_device(self.job.device).is_host_cpu:
            self.case.matmul_rates = [worker.MATMUL_FLOPS / seconds for seconds in matmul_seconds]
        for name, seconds in zip(names, samples, strict=True):
            if name in self.workers:
                with self._as_row(name, "failed after it was timed"):
                    self.case.engines[name].peak_bytes = self.workers[name].call(worker.peak_bytes)
                    self.case.engines[name].seconds = seconds

    def _turn(self, name: str) -> float:
        with self._as_row(name, "failed while it was timed"):
            if name in self.workers:
                return self.workers[name].call(worker.take_turn)
        return 0.0

    @contextmanager
    def _as_row(self, name: str, label: str) -> Iterator[None]:
        try:
            with _dying_as_error():
                yield
        except Error as error:
            self.workers.pop(name, None)
            self.case.engines[name].problem = f"{label}: {error}"


def usual_threads() -> int:
    """One for each physical core, but no more than this process may use."""
    process = psutil.Process()
    allowed = len(process.cpu_affinity()) if hasattr(process, "cpu_affinity") else MOST_THREADS
    return int(min(psutil.cpu_count(logical=False) or 1, allowed, MOST_THREADS))


def environment_of(job: Job) -> dict[str, Any]:
    """The machine and the settings that the figures hold for."""
    toolchain, cpuinfo = find_toolchain(job.toolchain), Path("/proc/cpuinfo")
    name = re.search(r"model name\s*: (.*)", cpuinfo.read_text() if cpuinfo.exists() else "")
    device = find_device(job.device)
    connection = device.connection(toolchain)
    peaks = measure_peaks(job.threads) if device.is_host_cpu else None
    return {
        "date": datetime.datetime.now(datetime.timezone.utc).isoformat(timespec="seconds"),
        "cpu": name[1] if name else platform.machine(),
        "cpu_features": " ".join(host_target().features),
        "device": None if device.is_host_cpu else f"{device.name}, for {device.compiler_target}",
        "device_model": connection.description or None,
        "is_remote": connection.launcher.is_remote or None,
        "threads": job.our_threads,
        "peak_flops": peaks and peaks.flops,
        "peak_bandwidth": peaks and peaks.bandwidth,
        "memory_bytes": psutil.virtual_memory().total,
        "system": platform.platform(),
        "python": platform.python_version(),
        "numpy": np.__version__,
        "timer": "in process" if connection.driver_in_process else "iree-benchmark-module",
        "iree": toolchain.version,
        "llvm": toolchain.llvm_version,
        "options": {
            **{name: getattr(job, name) for name in ("optimize", "disable", "dynamic", "seed")},
            **({"int8": True} if job.int8 else {}),
            **({"train": True} if job.optimizer else {}),
        },
    }


def inputs_at_sizes(
    model: str, specs: Sequence[str], batches: Sequence[int], sequences: Sequence[int]
) -> list[tuple[str, ...]]:
    """For each size, the model's `--input`s. A batch replaces the first size of every one."""
    if is_transformer(model):
        if not specs and not sequences and (shape := _image_shape(model)):
            specs = ["x".join(map(str, (1, *shape)))]
        if not specs:
            lengths = sequences or [_USUAL_SEQUENCE]
            return [(f"{batch}x{length}",) for batch in batches or [1] for length in lengths]
        if sequences:
            raise Error("--input already gives the sequence length; leave out it or --sequence")
    source, _, name = model.rpartition(":")
    if source == "flowvision" and not specs:
        specs = ["x".join(map(str, flowvision_models.input_shape(name)))]
    if batches and not specs:
        raise Error(f"--batch needs the inputs of '{model}', such as --input 1x3x224x224")
    return [tuple(_with_batch(spec, batch) for spec in specs) for batch in batches] or [
        tuple(specs)
    ]


def _with_batch(spec: str, batch: int) -> str:
    if array_file(spec):
        raise Error(f"--batch cannot change the array in '{spec}'; give a shape in its place")
    shape, _ = parse_shape(spec)
    return re.sub("[0-9]+", str(batch), spec, count=1) if shape else spec


def _image_shape(model: str) -> tuple[int, ...] | None:
    """Of a transformer that takes images."""
    values = Repository.named(model).config
    config = parse_config(values) if values.get("model_type") == "vit" else None
    return tuple(config.image_shape) if isinstance(config, VisionConfig) else None
