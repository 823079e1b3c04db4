"""Memory over many calls and many compiles, and the cost of an op in ever larger programs.

    .venv/bin/python benchmarks/long_runs.py [calls] [training] [compiles] [scaling]

The exit status is 1 if memory grows steadily, or an op costs much more in a large program.
"""

from __future__ import annotations

import gc
import multiprocessing
import os
import resource
import sys
import tempfile
from collections.abc import Callable
from typing import Any

import numpy as np
import oneflow as flow
import psutil

import oneflow_iree as ofi
from oneflow_iree.compiler import to_program
from oneflow_iree.support.memory import release_free_memory

MOST_BYTES_A_CALL = 10
MOST_BYTES_A_STEP = 100
MOST_BYTES_A_COMPILE = 50_000
"""Beyond what OneFlow keeps of each trace."""
MOST_COST_RATIO = 2
OPS_OF_A_BLOCK = 7
X = np.ones((4, 8), np.float32)


class Block(flow.nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.linear = flow.nn.Linear(8, 8)

    def forward(self, x: Any) -> Any:
        return x + flow.tanh(self.linear(x)) * 0.01


class Graph(flow.nn.Graph):
    def __init__(self) -> None:
        super().__init__()
        self.block = Block()

    def build(self, x: Any) -> Any:
        return self.block(x)


class Training(flow.nn.Graph):
    def __init__(self) -> None:
        super().__init__()
        nn = flow.nn
        layers = nn.Linear(8, 256), nn.BatchNorm1d(256), nn.ReLU(), nn.Dropout(0.1)
        self.model = nn.Sequential(*layers, nn.Linear(256, 8))
        optimizer = flow.optim.AdamW(self.model.parameters())
        schedule = flow.optim.lr_scheduler.CosineDecayLR(optimizer, 10_000)
        self.add_optimizer(optimizer, lr_sch=schedule)

    def build(self, x: Any) -> Any:
        loss = (self.model(x) - x).square().mean()
        loss.backward()
        return loss


def growth(step: Callable[[int], object], count: int) -> float:
    """Bytes a step, over the last four fifths: the first fills caches of a fixed size."""
    held = []
    for part in (range(count // 5), range(count // 5, count)):
        for index in part:
            step(index)
        gc.collect()
        release_free_memory()
        held.append(psutil.Process().memory_info().rss)
    return float((held[1] - held[0]) / len(part))


def in_new_process(function: Callable[..., Any], *arguments: Any) -> Any:
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        return pool.apply(function, arguments)


def calls() -> bool:
    model = ofi.compile(Block(), X)
    each = growth(lambda _: model(X), 100_000)
    print(f"100,000 calls: {each:.1f} bytes a call")
    return each < MOST_BYTES_A_CALL


def training() -> bool:
    x = flow.randn(16, 8)
    step = ofi.compile(Training(), x)
    each = growth(lambda _: step(x).item(), 10_000)
    print(f"10,000 training steps: {each:.1f} bytes a step")
    return each < MOST_BYTES_A_STEP


def growth_of_compiles(way: str) -> float:
    def step(index: int) -> None:
        x = flow.ones(index + 1, 8)
        if way == "trace":
            to_program(Block(), x)
        else:
            (Graph() if way == "nn.Graph" else ofi.compile(Block(), x))(x)

    return growth(step, 500)


def compiles() -> bool:
    kept = {x: in_new_process(growth_of_compiles, x) for x in ("compile", "trace", "nn.Graph")}
    print("500 compiles, kB each:", ", ".join(f"{way} {x / 1e3:.0f}" for way, x in kept.items()))
    return bool(kept["compile"] - min(kept["trace"], kept["nn.Graph"]) < MOST_BYTES_A_COMPILE)


def cost_of_compiling(ops: int) -> tuple[float, float]:
    """CPU seconds, and the peak bytes of this process or the compiler's."""
    module = flow.nn.Sequential(*(Block() for _ in range(ops // OPS_OF_A_BLOCK)))
    if not ofi.verify(module, X, repeats=1).ok:
        raise RuntimeError(f"the program of {ops} ops differs from eager")
    usages = [resource.getrusage(x) for x in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN)]
    return sum(x.ru_utime + x.ru_stime for x in usages), 1024 * max(x.ru_maxrss for x in usages)


def scaling() -> bool:
    floor, costs = np.array(in_new_process(cost_of_compiling, OPS_OF_A_BLOCK)), []
    for ops in (2_500, 5_000, 10_000, 20_000):
        seconds, memory = total = np.array(in_new_process(cost_of_compiling, ops))
        costs.append((total - floor) / ops)
        print(f"{ops:,} ops: {seconds:.0f} CPU seconds, {memory / 1e6:.0f} MB", flush=True)
    ratios = costs[-1] / costs[0]
    print(f"An op of the largest costs {ratios[0]:.2f} of the time, {ratios[1]:.2f} of the memory")
    return bool(((ratios > 0) & (ratios < MOST_COST_RATIO)).all())


def main() -> int:
    parts = {part.__name__: part for part in (calls, training, compiles, scaling)}
    with tempfile.TemporaryDirectory() as cache:
        os.environ["ONEFLOW_IREE_CACHE"] = cache
        results = [parts[name]() for name in sys.argv[1:] or parts]
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
