# REQUIRES: oneflow
# RUN: %pytest %s
"""State and chance are refused wherever they are kept, unless the result does not depend on them."""

import collections
import dataclasses
import datetime
import inspect
import itertools
import json
import logging
import math
import os
import random
import time
import uuid
from random import random as draw
from time import perf_counter

import numpy as np
import oneflow as flow
import pytest
from oneflow import nn

import oneflow_iree as ofi
from oneflow_iree.compiler import to_program

X = np.ones(3, np.float32)
STEPS = 0


@dataclasses.dataclass(slots=True)
class Meter:
    count: int = 0

    def tick(self):
        self.count += 1
        return self.count


class Net(nn.Module):
    instances_called = 0

    def __init__(self, step):
        super().__init__()
        self.step, self.calls, self.meter, self.scale, self.table = step, 0, Meter(), 2, None
        self.window, self.history, self.times = collections.deque(maxlen=50), [], {}
        self.array, self.delays, self.tensor = np.zeros(2), [flow.zeros(3)] * 6, flow.zeros(1)
        self.rng, self.schedule = np.random.default_rng(0), iter([2] * 99 + [3])

    def forward(self, x):
        self.calls += 1
        return self.step(self, x)


def next_step():
    global STEPS  # noqa: PLW0603
    STEPS += 1
    return STEPS


def closure_counter():
    count = 0

    def tick():
        nonlocal count
        count += 1
        return count

    return tick


TICK, COUNT = closure_counter(), itertools.count()


def in_the_class(self, x):
    Net.instances_called += 1
    return x * min(Net.instances_called // 1000, 1)


def in_an_array(self, x):
    self.array[0] += 1
    return x * 2 if self.array[0] > 50 else x


def in_a_tensors_memory(self, x):
    self.tensor.numpy()[0] += 1
    return x * 2 if self.tensor.item() > 50 else x


def delayed(self, x):
    self.delays.insert(0, x)
    return x + self.delays.pop()


def decays_later(self, x):
    result = x * self.scale
    if self.calls % 1000 == 0:
        self.scale /= 2
    return result


def two_conditions(self, x):
    is_late, is_round = self.calls > 500, self.calls % 100 == 0
    return x * 2 if is_late & is_round else x


def with_a_fallback(self, x):
    try:
        return nn.functional.leaky_relu(x, self.calls // 500)
    except Exception:
        return nn.functional.leaky_relu(x, 0)


def shuffled(self, x):
    order = [2] * 999 + [3]
    random.shuffle(order)
    return x * order[0]


def drawn_once(self, x):
    if self.table is None:
        self.table = flow.tensor(np.random.default_rng().random(3))
    return x + self.table


@pytest.mark.parametrize(
    ("step", "cause"),
    [
        (lambda self, x: x * next(COUNT), "changes 'COUNT'"),
        (lambda self, x: x * next(self.schedule), "changes 'schedule'"),
        (lambda self, x: x * (2 if self.calls > 2 else 3), "changes 'calls'"),
        (lambda self, x: x * 2 if self.calls == 12345 else x, "changes 'calls'"),
        (lambda self, x: x * [2, 3][self.calls // 500], "changes 'calls'"),
        (lambda self, x: x * math.floor(math.log10(self.calls) / 3), "changes 'calls'"),
        (lambda self, x: x * {"0": 2, "1": 3}[str(self.calls // 500)], "changes 'calls'"),
        (lambda self, x: (x, bool(self.calls > 500)), "changes 'calls'"),
        (lambda self, x: x * 2 if next_step() > 500 else x, "changes 'STEPS'"),
        (lambda self, x: x * 2 if TICK() > 500 else x, "changes 'count'"),
        (lambda self, x: x * 2 if self.meter.tick() > 500 else x, "changes 'meter.count'"),
        (lambda self, x: self.window.append(x) or sum(self.window), "changes '(window|calls)'"),
        (lambda self, x: self.history.append(1) or x * int(len(self.history) == 77), "'history'"),
        (lambda self, x: x + flow.tensor(np.random.randn(3)), "random"),  # noqa: NPY002
        (lambda self, x: x * 2 if np.random.rand(1)[0] < 1e-9 else x, "random"),  # noqa: NPY002
        (lambda self, x: x * 2 if random.random() < 1e-9 else x, "random"),
        (lambda self, x: x * 2 if draw() < 1e-9 else x, "random"),
        (lambda self, x: x * 2 if self.rng.random() < 1e-9 else x, "random"),
        (lambda self, x: x * 2 if np.random.default_rng().random() < 1e-9 else x, "random"),
        (lambda self, x: x * 2 if os.urandom(4) == b"rare" else x, "random"),
        (lambda self, x: x * (time.time() // 1e9), "clock"),
        (lambda self, x: x * 2 if int(perf_counter()) % 10**9 == 0 else x, "clock"),
        (lambda self, x: x * 2 if datetime.datetime.now().year == 1999 else x, "clock"),
        (lambda self, x: x * 2 if time.strftime("%Y") == "1999" else x, "clock"),
        (in_the_class, "changes 'Net.instances_called'"),
        (in_an_array, "changes 'array'"),
        (in_a_tensors_memory, "changes 'tensor'"),
        (delayed, "changes 'delays'"),
        (decays_later, "changes '(calls|scale)'"),
        (two_conditions, "changes 'calls'"),
        (with_a_fallback, "changes 'calls'"),
        (lambda self, x: x * 2 if str(self.calls).endswith("00") else x, "changes 'calls'"),
        (shuffled, "random"),
        (drawn_once, "call it once before"),
    ],
)
def test_what_may_change_a_later_result_is_refused_at_its_line(step, cause):
    net = Net(step)
    with pytest.raises(ofi.Error, match=cause) as caught:
        to_program(net, X)
    lines, first = inspect.getsourcelines(step)
    source = caught.value.diagnostics[0].source
    assert source.file == __file__
    assert first <= source.line < first + len(lines)
    assert (net.calls, net.meter.count, len(net.window), net.array[0]) == (0, 0, 0, 0)


def test_state_outside_python_is_refused(tmp_path):
    def program(x):
        with (tmp_path / "calls").open("a") as file:
            return x * (file.write(".") + file.tell())

    with pytest.raises(ofi.Error, match="outside Python"):
        to_program(program, X)


def timed(self, x):
    start = perf_counter()
    result = x * 2
    seconds = perf_counter() - start
    logging.getLogger(__name__).warning("call %d took %.3f s", self.calls, seconds)
    print(f"{datetime.datetime.now():%H:%M} {uuid.uuid4()} {int(seconds * 1000)} ms")
    print(json.dumps({"seconds": round(seconds, 3)}))
    if seconds > 5:
        print("slow")
    assert seconds < 3600
    return result


def with_statistics(self, x):
    self.window.append(time.time())
    self.times[self.calls] = time.monotonic()
    self.history.append(x)
    self.array += 1
    if self.meter.tick() % 100 == 0:
        print(sum(self.window) / len(self.window), np.mean(self.window), max(self.times.values()))
    return self.history[-1] * 2


def cached(self, x):
    if self.table is None:
        self.table = Meter(2)
    return x * self.table.count


def seeded(self, x):
    np.random.seed(0)  # noqa: NPY002
    return x * (np.random.randint(2, 3) + random.Random(1).randrange(1))  # noqa: NPY002


def drops_layers_in_training(self, x):
    chance = random.uniform(0, 1)
    return x if (self.training and chance < 0.1) or random.random() < 0.0 else x * 2


@pytest.mark.parametrize("step", [timed, with_statistics, cached, seeded, drops_layers_in_training])
def test_logs_caches_and_unused_chance_are_not_state(step):
    net = Net(step).eval()
    (op,) = (op for op in to_program(net, X).ops() if op.name != "identity")
    assert (op.name, op.attributes["int_operand"]) == ("scalar_mul", 2)
    assert (net.calls, net.history, net.table, net.array[0]) == (0, [], None, 0)
