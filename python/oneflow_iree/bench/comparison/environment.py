"""The machine and the settings that a benchmark's figures hold for."""

from __future__ import annotations

import datetime
import platform
import re
from pathlib import Path
from typing import Any

import numpy as np
import psutil

from oneflow_iree.bench.engines.job import Job
from oneflow_iree.compiler.config import MOST_THREADS
from oneflow_iree.runtime.devices import find_device
from oneflow_iree.toolchain import find_toolchain
from oneflow_iree.toolchain.target import host_target


def usual_threads() -> int:
    """One for each physical core, but no more than this process may use."""
    process = psutil.Process()
    allowed = len(process.cpu_affinity()) if hasattr(process, "cpu_affinity") else MOST_THREADS
    return int(min(psutil.cpu_count(logical=False) or 1, allowed, MOST_THREADS))


def environment_of(job: Job) -> dict[str, Any]:
    toolchain, cpuinfo = find_toolchain(job.toolchain), Path("/proc/cpuinfo")
    name = re.search(r"model name\s*: (.*)", cpuinfo.read_text() if cpuinfo.exists() else "")
    device = find_device()
    connection = device.connection(toolchain)
    return {
        "date": datetime.datetime.now(datetime.timezone.utc).isoformat(timespec="seconds"),
        "cpu": name[1] if name else platform.machine(),
        "cpu_features": " ".join(host_target().features),
        "device": None if device.is_host_cpu else f"{device.name}, for {device.compiler_target}",
        "device_model": connection.description or None,
        "is_remote": connection.launcher.is_remote or None,
        "threads": job.our_threads,
        "memory_bytes": psutil.virtual_memory().total,
        "system": platform.platform(),
        "python": platform.python_version(),
        "numpy": np.__version__,
        "timer": "in process" if connection.driver_in_process else "iree-benchmark-module",
        "iree": toolchain.version,
        "llvm": toolchain.llvm_version,
        "options": {
            name: getattr(job, name) for name in ("optimize", "disable", "dynamic", "seed")
        },
    }
