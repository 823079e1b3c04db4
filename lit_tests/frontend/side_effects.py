# REQUIRES: oneflow
# RUN: %pytest %s
import collections
import functools
import os
import threading
import types
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import oneflow as flow
import pytest
from oneflow import nn

import oneflow_iree as ofi
from oneflow_iree.compiler import to_program

X = flow.tensor([[1.0, -2.0], [3.0, 4.0]])


class Remembering(nn.Module):
    def __init__(self):
        super().__init__()
        self.weight = nn.Parameter(flow.tensor([[1.0, 2.0], [3.0, 4.0]]).t())
        self.seen = []

    def forward(self, x):
        self.last = x
        self.seen.append(x)
        return flow.matmul(x, self.weight)


class Wrapper(nn.Graph):
    def __init__(self, module):
        super().__init__()
        self.module = module

    def build(self, x):
        return self.module(x)


def test_the_module_is_as_it_was():
    module = Remembering()
    weight, seen = module.weight, module.seen
    program = to_program(module, X)
    assert program.weights["weight"].tolist() == [[1, 3], [2, 4]]
    assert module.training
    assert module.weight is weight
    assert not weight.is_contiguous()
    assert module.seen is seen
    assert not seen
    assert not hasattr(module, "last")
    module(X).sum().backward()
    assert weight.grad is not None


def test_oneflow_is_as_it_was():
    owners = (flow, flow._C, flow.Tensor, nn.Module)
    to_program(nn.ReLU(), X)
    before = [dict(vars(owner)) for owner in owners]
    to_program(nn.ReLU(), X)
    assert [dict(vars(owner)) for owner in owners] == before


def test_a_graph_works_before_and_after():
    graph = Wrapper(nn.Linear(2, 3))
    model = ofi.compile(graph, X)
    assert not graph.is_compiled
    expected = graph(X).numpy()
    np.testing.assert_allclose(model(X).numpy(), expected, atol=1e-5)
    np.testing.assert_allclose(ofi.compile(graph, X)(X).numpy(), expected, atol=1e-5)
    np.testing.assert_array_equal(graph(X).numpy(), expected)


def test_forward_hooks_run_as_in_eager():
    module = nn.ReLU()
    module.register_forward_hook(lambda _, inputs, output: output * 3)
    assert ofi.compile(Wrapper(module), X)(X).tolist() == [[3, 0], [9, 12]]


def test_a_container_that_a_hook_shares_with_its_module():
    class Tapped(nn.Module):
        def __init__(self):
            super().__init__()
            self.layer = nn.ReLU()
            self.taps = taps = {}
            self.layer.register_forward_hook(lambda _, inputs, output: taps.update(relu=output))

        def forward(self, x):
            self.layer(x)
            return self.taps["relu"]

    module = Tapped()
    stale = module(X)
    assert ofi.compile(module, X)(X * 2).tolist() == [[2, 0], [6, 8]]
    assert module.taps["relu"] is stale


def test_another_thread_stays_eager_during_a_trace():
    seen = []

    def program(x):
        thread = threading.Thread(target=lambda: seen.append((X.clone().t() + 1).tolist()))
        thread.start()
        thread.join()
        return x + 1

    to_program(program, X)
    assert seen == [[[2, 4], [-1, 5]]]


def test_another_threads_writes_survive_and_the_traces_do_not():
    entered, written = threading.Event(), threading.Event()

    class Waiting(nn.Module):
        def __init__(self):
            super().__init__()
            self.log, self.jobs, self.calls, self.owner = [], ["job"], 0, None

        def forward(self, x):
            self.log += [x, "traced"]
            self.calls += 1
            entered.set()
            written.wait(0.3)
            return x + 1

    def write():
        entered.wait()
        module.log.append(module.jobs.pop())
        module.owner = "writer"
        written.set()

    module, writer = Waiting(), threading.Thread(target=write, daemon=True)
    writer.start()
    to_program(module, X)
    writer.join()
    assert (module.log, module.jobs, module.calls, module.owner) == (["job"], [], 0, "writer")


def test_a_write_survives_where_the_program_waits_for_it():
    entered, written, module = threading.Event(), threading.Event(), Remembering()

    def wait():
        entered.set()
        written.wait()

    def write():
        entered.wait()
        module.seen.append("written")
        written.set()

    module.forward = lambda x: wait() or setattr(module, "last", x) or x + 1
    threading.Thread(target=write, daemon=True).start()
    to_program(module, X)
    assert module.seen == ["written"]
    assert not hasattr(module, "last")


@pytest.mark.parametrize("dynamic", [None, {0: {0: "rows"}}])
@pytest.mark.parametrize("is_read", [True, False])
def test_what_another_threads_call_leaves_in_the_module_is_not_compiled(is_read, dynamic):
    caller = os.getpid()

    class Sized(nn.Module):
        def forward(self, x):
            self.columns = x.shape[1]
            if x.is_lazy and os.getpid() == caller:
                pool.submit(lambda: self(flow.ones(1, 7))).result()
            return x * (self.columns if is_read else 2)

    with ThreadPoolExecutor(1) as pool:
        if is_read:
            with pytest.raises(ofi.Error, match="another thread wrote to 'columns'"):
                ofi.compile(Sized(), X, dynamic=dynamic)
        else:
            assert ofi.compile(Sized(), X, dynamic=dynamic)(X).tolist() == (X * 2).tolist()


SIZE, TABLE = 0, None


def in_globals(n):
    global SIZE, TABLE
    if n > SIZE:
        SIZE, TABLE = n, flow.arange(n) * 1.0
    return TABLE[:n]


def in_a_default(n, tables={}):  # noqa: B006
    return tables.setdefault(n, flow.arange(n) * 1.0)


class InAClass:
    tables = types.SimpleNamespace(by_size=collections.OrderedDict())

    @classmethod
    def get(cls, n):
        return cls.tables.by_size.setdefault(n, flow.arange(n) * 1.0)


@pytest.mark.parametrize(
    "table",
    [
        functools.cache(lambda n: flow.arange(n) * 1.0),
        functools.lru_cache(2)(lambda n: flow.arange(n) * 1.0),
        in_globals,
        in_a_default,
        InAClass.get,
    ],
)
def test_a_cache_anywhere_serves_eager_and_other_traces_afterwards(table):
    for _ in range(2):
        to_program(lambda x: x + table(2), X)
    assert [table(n).tolist() for n in (2, 3, 1, 2)] == [[0, 1], [0, 1, 2], [0], [0, 1]]


def test_a_cache_keeps_its_earlier_entries():
    noise = functools.lru_cache(lambda n: flow.tensor(np.random.default_rng(n).random(n)) * 2)
    earlier = noise(3)
    to_program(lambda x: x + noise(2), X)
    assert noise(3) is earlier


def test_logs_are_written_once(tmp_path, capfd):
    shapes = []
    with (tmp_path / "log").open("w") as file:
        file.write("before ")

        def program(x):
            shapes.append(tuple(x.shape))
            print("called", file=file, flush=True)
            print("printed", flush=True)
            return x + 1

        to_program(program, X)
    assert shapes == [(2, 2)]
    assert (tmp_path / "log").read_text() == "before called\n"
    assert capfd.readouterr().out == "printed\n"


def test_a_program_that_needs_the_callers_threads():
    with ThreadPoolExecutor(1) as pool:
        pool.submit(int).result()
        program = to_program(lambda x: x * pool.submit(abs, -3).result(), X)
    assert [op.attributes["int_operand"] for op in program.ops()] == [3]
