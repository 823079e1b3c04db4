"""Time and memory of a 3-layer GCN on a generated power-law graph, with and without the fusion.

    .venv/bin/python benchmarks/graph_networks.py

Each row is a process of its own, and its memory is that process's peak resident set, inputs
included. The exit status is 1 if the larger graph does not fit in 4 GB.
"""

from __future__ import annotations

import argparse
import json
import re
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

import oneflow_iree as ofi

NODES, EDGES, WIDTHS = 170_000, 1_200_000, (128, 256, 40)
MEMORY_LIMIT = 4e9


def power_law_graph(nodes: int, edges: int) -> tuple[NDArray[Any], NDArray[Any]]:
    """Features and edges. The node of rank r has odds r**-0.75, so degrees fall as k**-2.3."""
    rng = np.random.default_rng(0)
    odds = rng.permutation(np.arange(1, nodes + 1) ** -0.75)
    edge_index = rng.choice(nodes, (2, edges), p=odds / odds.sum())
    return rng.standard_normal((nodes, WIDTHS[0]), np.float32), edge_index


def gcn() -> Any:
    from oneflow_iree.models.graphs import GCN  # here, since a bundle's process has no OneFlow
    from oneflow_iree.testing import seeded

    return seeded(GCN(WIDTHS[0], WIDTHS[1], 3, WIDTHS[2]))


def work(task: dict[str, Any]) -> None:
    inputs = power_law_graph(task["nodes"], task["edges"])
    if task["compiles"]:
        model = ofi.compile(gcn(), *inputs, disable=task["disable"])
        model.save(task["bundle"])
    else:
        model = ofi.load(task["bundle"])
    seconds = []
    for _ in range(task["calls"]):
        start = time.perf_counter()
        model(*inputs)
        seconds.append(time.perf_counter() - start)
    # `ru_maxrss` would count the memory of the process that started this one.
    peak = re.findall(r"VmHWM:\s*(\d+) kB", Path("/proc/self/status").read_text())[0]
    print(json.dumps({"seconds": seconds, "bytes": int(peak) * 1024}))


def in_a_process(**task: Any) -> dict[str, Any]:
    command = [sys.executable, __file__, "--work", json.dumps(task)]
    printed = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout
    result: dict[str, Any] = json.loads(printed.splitlines()[-1])
    return result


def measure(label: str, nodes: int, edges: int, repeats: int, disable: list[str]) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as folder:
        task = {"nodes": nodes, "edges": edges, "bundle": f"{folder}/gcn.ofi", "disable": disable}
        compiled = in_a_process(**task, compiles=True, calls=1)
        loaded = in_a_process(**task, compiles=False, calls=1 + repeats)
    seconds = statistics.median(loaded["seconds"][1:])
    memory = " | ".join(f"{x['bytes'] / 1e9:.2f} GB" for x in (loaded, compiled))
    print(f"| {edges:,} | {label} | {seconds:.2f} s | {memory} |", flush=True)
    return {"seconds": seconds, "bytes": loaded["bytes"]}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--nodes", type=int, default=NODES)
    parser.add_argument("--edges", type=int, default=EDGES, help="the last row has ten times these")
    parser.add_argument("--repeats", type=int, default=3, help="timed calls, after one that is not")
    parser.add_argument("--work", type=json.loads, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.work:
        work(options.work)
        return 0
    if min(options.nodes, options.edges, options.repeats) < 1:
        parser.error("--nodes, --edges and --repeats must be at least 1")
    nodes, edges, repeats = options.nodes, options.edges, options.repeats
    print("| Edges | Fusion | A call | Peak to load and call | Peak to compile and call |")
    print("|---|---|---|---|---|")
    unfused = measure("off", nodes, edges, repeats, ["fuse-gather-scatter"])
    fused = measure("on", nodes, edges, repeats, [])
    large = measure("on", nodes, 10 * edges, repeats, [])
    time_ratio, memory_ratio = (fused[key] / unfused[key] for key in ("seconds", "bytes"))
    print(f"\nFused takes {time_ratio:.2f} of the time and {memory_ratio:.2f} of the memory.")
    fits = large["bytes"] <= MEMORY_LIMIT
    print(f"{10 * edges:,} edges {'fit' if fits else 'DO NOT fit'} in {MEMORY_LIMIT / 1e9:.0f} GB.")
    return 0 if fits else 1


if __name__ == "__main__":
    sys.exit(main())
