"""What a call, a model's memory, compiling and dynamic sizes cost beyond a model's arithmetic.

    .venv/bin/python benchmarks/overheads.py

The weights are random, so nothing is downloaded. The exit status is 1 if a memory or a time is over
its limit.
"""

from __future__ import annotations

import gc
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import oneflow as flow
import psutil
from fusion import bert_base

import oneflow_iree as ofi
from oneflow_iree.backend.iree import cache
from oneflow_iree.bench.timing import Ratio, alternate, seconds_of
from oneflow_iree.models.resolve import resolve
from oneflow_iree.support.memory import release_free_memory

SLOWEST_DYNAMIC, SLOWEST_DOUBLING = 1.2, 2.2
_LOAD_AND_CALL = """
import re, numpy, oneflow_iree
model, inputs = oneflow_iree.load("model.ofi"), list(numpy.load("inputs.npz").values())
for _ in range(5):
    model.call_flat(inputs)
print(*re.findall(r"Vm(?:HWM|RSS):\\s*(\\d+) kB", open("/proc/self/status").read()))
"""


def one_op() -> None:
    x = np.ones((1, 1024), np.float32)
    model = ofi.compile(flow.relu, x)
    calls = (lambda: flow.relu(flow.from_numpy(x)).numpy(), partial(model, x))

    def turn(call: Callable[[], object]) -> float:
        return statistics.median(seconds_of(call) for _ in range(1000))

    ratio = Ratio.of(*alternate([partial(turn, call) for call in calls], 21))
    print(f"A call of one op: {ratio.second_seconds * 1e6:.0f} microseconds, {ratio} of eager's")


def resident() -> float:
    gc.collect()
    release_free_memory()
    return float(psutil.Process().memory_info().rss / 1e6)


def memory_fits(name: str, module: Any, inputs: Sequence[Any]) -> bool:
    weights = sum(x.numpy().nbytes for x in module.state_dict().values()) / 1e6
    before, model = resident(), ofi.compile(module, *inputs)
    model(*inputs)
    added = resident() - before
    print(f"{name}: compiling and calling add {added:.0f} MB, for {weights:.0f} MB of weights")
    with tempfile.TemporaryDirectory() as folder:
        model.save(f"{folder}/model.ofi")
        np.savez(f"{folder}/inputs.npz", *inputs)
        printed = subprocess.check_output([sys.executable, "-c", _LOAD_AND_CALL], cwd=folder)
    peak, held = (int(x) * 1024 / 1e6 for x in printed.split())
    print(f"  a process that loads and calls it holds {held:.0f} MB, after a peak of {peak:.0f} MB")
    return bool(added < 2 * weights and peak < 1.5 * held and held < 1.5 * weights + 200)


def compiles_in_linear_time() -> bool:
    def seconds_for(ops: int) -> float:
        def chain(x: Any, y: Any) -> Any:
            for _ in range(ops // 5):
                x = ((x * y).tanh() + y).relu() - y
            return x

        with cache.bypassed("modules"):
            return seconds_of(partial(ofi.compile, chain, *np.ones((2, 64, 64), np.float32)))

    ratio = Ratio.of(*alternate([partial(seconds_for, ops) for ops in (2500, 5000)], 3))
    print(f"Compiling a chain of 5,000 ops: {ratio.second_seconds:.0f} s, {ratio} of 2,500's time")
    return bool(ratio.median <= SLOWEST_DOUBLING)


def main() -> int:
    one_op()
    ofi.compile(flow.nn.Linear(4, 4), np.ones((1, 4), np.float32))  # It loads the compiler's code.
    resnet = resolve("flowvision:resnet50")
    fits = [memory_fits("ResNet-50", resnet.program, resnet.inputs)]
    bert, *inputs = bert_base()
    fits += [memory_fits("BERT-base", bert, inputs), compiles_in_linear_time()]
    axes = {0: "batch", 1: "seq"}
    models = [ofi.compile(bert, *inputs, dynamic=given) for given in (None, {0: axes, 1: axes})]
    ratio = Ratio.of(*alternate([partial(seconds_of, partial(x, *inputs)) for x in models], 21))
    print(f"Dynamic BERT-base at 1 x 128: {ratio} of the static one's time")
    return 0 if all(fits) and ratio.median <= SLOWEST_DYNAMIC else 1


if __name__ == "__main__":
    sys.exit(main())
