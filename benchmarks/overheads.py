"""What a call, a loaded bundle and dynamic sizes cost beyond a model's arithmetic.

    .venv/bin/python benchmarks/overheads.py

The weights are random, so nothing is downloaded. The exit status is 1 if a bundle's memory or the
dynamic model's time is over its limit.
"""

from __future__ import annotations

import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import oneflow as flow
from fusion import bert_base

import oneflow_iree as ofi
from oneflow_iree.bench.timing import Ratio, alternate, seconds_of
from oneflow_iree.models.resolve import resolve

SLOWEST_DYNAMIC = 1.2
_LOAD_AND_CALL = """
import re, numpy, oneflow_iree
model, inputs = oneflow_iree.load("model.ofi"), list(numpy.load("inputs.npz").values())
for _ in range(5):
    model.call_flat(inputs)
print(re.search(r"RssAnon:\\s*(\\d+) kB", open("/proc/self/status").read())[1])
"""


def one_op() -> None:
    x = np.ones((1, 1024), np.float32)
    model = ofi.compile(flow.relu, x)
    calls = (lambda: flow.relu(flow.from_numpy(x)).numpy(), partial(model, x))

    def turn(call: Callable[[], object]) -> float:
        return statistics.median(seconds_of(call) for _ in range(1000))

    ratio = Ratio.of(*alternate([partial(turn, call) for call in calls], 21))
    print(f"A call of one op: {ratio.second_seconds * 1e6:.0f} microseconds, {ratio} of eager's")


def memory_fits(name: str, module: Any, model: ofi.CompiledModel, inputs: list[Any]) -> bool:
    with tempfile.TemporaryDirectory() as folder:
        model.save(f"{folder}/model.ofi")
        np.savez(f"{folder}/inputs.npz", *inputs)
        held = int(subprocess.check_output([sys.executable, "-c", _LOAD_AND_CALL], cwd=folder))
    weights = sum(x.numpy().nbytes for x in module.state_dict().values()) / 1e6
    megabytes, limit = held * 1024 / 1e6, 1.5 * weights + 200
    print(f"{name}: {megabytes:.0f} MB of anonymous memory for {weights:.0f} MB of weights")
    return bool(megabytes < limit)


def main() -> int:
    one_op()
    resnet = resolve("flowvision:resnet50")
    compiled = ofi.compile(resnet.program, *resnet.inputs)
    fits = [memory_fits("ResNet-50", resnet.program, compiled, list(resnet.inputs))]
    bert, *inputs = bert_base()
    axes = {0: "batch", 1: "seq"}
    models = [ofi.compile(bert, *inputs, dynamic=given) for given in (None, {0: axes, 1: axes})]
    fits.append(memory_fits("BERT-base", bert, models[0], inputs))
    ratio = Ratio.of(*alternate([partial(seconds_of, partial(x, *inputs)) for x in models], 21))
    print(f"Dynamic BERT-base at 1 x 128: {ratio} of the static one's time")
    return 0 if all(fits) and ratio.median <= SLOWEST_DYNAMIC else 1


if __name__ == "__main__":
    sys.exit(main())
