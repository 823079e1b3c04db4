# REQUIRES: oneflow
# RUN: %pytest %s
"""State in an installed library that does not import OneFlow is refused only where it matters."""

import importlib
import sys
import threading

import numpy as np
import oneflow as flow
import pytest
from oneflow import nn
from tqdm import tqdm

import oneflow_iree as ofi
from oneflow_iree.compiler import to_program

X = np.ones(3, np.float32)
LIBRARY = """
import itertools
import time
from time import monotonic

calls, _ids, _squares, _phases = 0, itertools.count(), {}, itertools.cycle([1] * 99 + [2])

def tick():
    global calls
    calls += 1
    return calls

def next_id():
    return next(_ids)

def phase():
    return next(_phases)

def square(n):
    return _squares.setdefault(n, n * n)

def warm_up(x):
    return x * 2 if tick() > 4 else x

def late(x):
    return x * 2 if tick() > 500 else x

def pick(*choices):
    return choices[tick() // 500]

def sometimes(function):
    return lambda x: x if tick() % 500 == 0 else function(x)

def at_night(x):
    return x * 2 if time.time() < 1000 else x

def stamp():
    return {"times": [time.time()]}

def ticks():
    while True:
        yield time.time()

def timed(function):
    def wrapper(*args):
        start = time.time()
        result = function(*args)
        print(time.time() - start)
        return result
    return wrapper

_deep = [[] for _ in range(3000)] + [itertools.chain(itertools.count())]

def deep():
    return next(_deep[-1])

def counted(function):
    def wrapper(*args):
        tick()
        return function(*args)
    return wrapper

class Schedule:
    made = 0

    def __init__(self):
        Schedule.made += 1
        self.number, self.steps, self.rate = Schedule.made, {"done": 0}, 2

    def step(self):
        self.steps["done"] += 1
        if self.steps["done"] % 1000 == 0:
            self.rate /= 2
        return self.rate

def now():
    return time.time()

class Process:
    def __init__(self):
        with open("/proc/self/statm") as file:
            self.pages = int(file.read().split()[0])

class Timer:
    def __init__(self):
        self.spans, self.start = [], monotonic()

    def elapsed(self):
        return monotonic() - self.start

    @property
    def is_over(self):
        return self.elapsed() > 3600

    def __enter__(self):
        self.spans.append(time.time())

    def __exit__(self, *_):
        self.spans[-1] -= time.time()
"""


@pytest.fixture
def lib(tmp_path, monkeypatch):
    (folder := tmp_path / "site-packages").mkdir()
    (folder / "a_library.py").write_text(LIBRARY)
    monkeypatch.syspath_prepend(folder)
    yield importlib.import_module("a_library")
    del sys.modules["a_library"]


class Net(nn.Module):
    def __init__(self, lib, step):
        super().__init__()
        self.lib, self.step, self.layers = lib, step, nn.ModuleList([nn.Identity()])
        self.schedule, self.timer, self.tick = lib.Schedule(), lib.Timer(), lib.tick
        self.bar = tqdm(mininterval=0)

    def forward(self, x):
        return self.step(self, x)


@pytest.mark.parametrize(
    ("step", "name"),
    [
        (lambda self, x: x * self.schedule.step(), "schedule"),
        (lambda self, x: self.schedule.step() is None or x * self.schedule.rate, "schedule"),
        (lambda self, x: x * 2 if self.tick() > 500 else x, "tick"),
        (lambda self, x: x * 2 if self.lib.next_id() == 500 else x, "a_library.next_id"),
        (lambda self, x: x * self.lib.phase(), "a_library.phase"),
        (lambda self, x: x * 2 if self.lib.Schedule().number > 500 else x, "a_library.Schedule"),
        (lambda self, x: (self.tick(), x * (self.lib.calls // 500))[1], "a_library.calls"),
        (lambda self, x: self.lib.warm_up(x), ""),
        (lambda self, x: (self.bar.update(), x * 2 if self.bar.n > 500 else x)[1], "bar"),
    ],
)
def test_state_that_matters_later_is_refused(lib, step, name):
    with pytest.raises(ofi.Error, match=f"changes a library's state through '{name}"):
        to_program(Net(lib, step), X)
    assert lib.calls == 0


@pytest.mark.parametrize(
    "step",
    [
        lambda self, x: x * 2 if self.lib.now() > 1e12 else x,
        lambda self, x: x * 2 if self.timer.elapsed() > 3600 else x,
        lambda self, x: x * 2 if self.timer.is_over else x,
    ],
)
def test_so_is_the_clock_that_a_library_reads(lib, step):
    with pytest.raises(ofi.Error, match="reads the clock"):
        to_program(Net(lib, step), X)


@pytest.mark.parametrize(
    ("step", "cause"),
    [
        (lambda self, x: self.lib.late(x), "changes"),
        (lambda self, x: self.lib.pick(x, -x), "changes"),
        (lambda self, x: self.lib.sometimes(lambda y: y * 2)(x), "changes"),
        (lambda self, x: x * 2 if self.lib.deep() > 500 else x, "changes"),
        (lambda self, x: x * 2 if self.lib.Process().pages < 0 else x, "outside Python"),
        (lambda self, x: self.lib.at_night(x), "clock"),
        (lambda self, x: x * 2 if self.lib.stamp()["times"][0] < 1000 else x, "clock"),
        (lambda self, x: x * 2 if next(self.lib.ticks()) < 1000 else x, "clock"),
        (lambda self, x: x * 2 if self.lib.Timer().start < 0 else x, "clock"),
    ],
)
def test_so_is_what_a_library_does_by_them_itself_or_wraps_them_in(lib, step, cause):
    with pytest.raises(ofi.Error, match=cause) as caught:
        to_program(Net(lib, step), X)
    assert caught.value.diagnostics[0].source.file == __file__


def test_what_is_too_large_to_watch_is_unknown(lib):
    lib._deep[:0] = ([] for _ in range(30_000))
    with pytest.raises(ofi.Error, match=r"a_library\.deep"):
        to_program(lambda x: x * 2 if lib.deep() > 500 else x, X)


def test_so_is_that_of_an_argument_a_semaphore_and_oneflows_scheduler(lib):
    optimizer = flow.optim.SGD([nn.Parameter(flow.ones(1))], lr=1.0)
    rates, tickets = flow.optim.lr_scheduler.StepLR(optimizer, 100), threading.Semaphore(100)
    for program in (
        lambda x, schedule: x * schedule.step(),
        lambda x, _: rates.step() or x * rates.get_last_lr()[0],
        lambda x, _: x * 2 if tickets.acquire(blocking=False) else x,
    ):
        with pytest.raises(ofi.Error, match="changes a library's state"):
            to_program(program, X, lib.Schedule())


def logs(self, x):
    self.bar.update(1)
    self.bar.set_postfix(number=self.lib.next_id())
    if self.tick() % 100 == 0:
        print(self.schedule.step())
    with self.timer:
        return x * 2


def shows_progress(self, x):
    for layer in tqdm(self.layers):
        x = layer(x)
    for _ in tqdm(range(1)):
        x = x * 2
    return x


@pytest.mark.parametrize(
    "step",
    [
        logs,
        shows_progress,
        lambda self, x: print(f"{self.timer.elapsed():.1f} s") or x * 2,
        lambda self, x: x * (self.lib.square(1) + 1),
        lambda self, x: self.lib.counted(lambda y: y * 2)(x),
        lambda self, x: print(self.lib.Process().pages) or x * 2,
        lambda self, x: self.lib.timed(lambda y: y * 2)(x),
        lambda self, x: next(y * 2 for y in tqdm([x])),
        lambda self, x: (self.tick(), x * self.schedule.rate)[1],
    ],
)
def test_logs_bars_and_caches_compile(lib, step):
    (op,) = (op for op in to_program(Net(lib, step), X).ops() if op.name != "identity")
    assert (op.name, op.attributes["int_operand"]) == ("scalar_mul", 2)


def test_a_method_in_a_librarys_decorator_compiles(lib):
    class Counted(nn.Module):
        @lib.counted
        def forward(self, x):
            return x.sin()

    assert [op.name for op in to_program(Counted(), X).ops()] == ["sin"]


def test_a_new_shape_sees_settings_and_definitions_as_they_were(lib):
    schedule = lib.Schedule()
    schedule.table, lib.calls = flow.ones(1), 3

    def offset(by=1):
        return by

    def program(x):
        return x * schedule.rate * lib.calls * schedule.table + offset() if len(x) == 2 else x

    model = ofi.compile(program, X)
    schedule.rate, lib.calls, offset.__defaults__ = 5, 7, (9,)
    schedule.table.mul_(4)
    assert model(X[:2]).tolist() == [7, 7]
    assert (schedule.rate, lib.calls, offset(), schedule.table.item()) == (5, 7, 9, 4)
