"""Uses a model, forks, and uses it in the children, which exit as a server's workers do."""

import gc
import os
import signal
import sys
import threading

import numpy as np
import oneflow as flow

import oneflow_iree as ofi
from oneflow_iree.testing import seeded

net = seeded(flow.nn.Sequential(flow.nn.Linear(64, 512), flow.nn.ReLU(), flow.nn.Linear(512, 8)))
x = np.random.default_rng(0).standard_normal((200, 64), np.float32)
want = net(flow.tensor(x)).numpy().copy()
models = [ofi.compile(net, x)]
models[0].save(sys.argv[1])
models.append(ofi.load(sys.argv[1], threads=1))


def check(got, rows=200):
    np.testing.assert_allclose(got, want[:rows], atol=1e-4)


def calls():
    for model in models:
        check(model(x))


def in_a_child(work):
    if not (child := os.fork()):
        signal.alarm(300)  # A hang must not outlive the test.
        work()
        print(work.__name__)
        sys.exit()
    assert os.waitpid(child, 0)[1] == 0, work.__name__


def tensors():
    check(models[0](flow.tensor(x)).numpy())


def new_shape():
    check(models[0](x[:150]), 150)


def loads():
    check(ofi.load(sys.argv[1])(x))


def drops():
    models.clear()
    gc.collect()


def grandchild():
    calls()
    in_a_child(calls)


calls()
for work in (calls, tensors, new_shape, loads, drops, grandchild):
    in_a_child(work)

is_done = threading.Event()


def keep_calling():
    while not is_done.is_set():
        calls()


def while_a_thread_calls():
    calls()


(thread := threading.Thread(target=keep_calling, daemon=True)).start()
for _ in range(3):
    in_a_child(while_a_thread_calls)
is_done.set()
thread.join()
calls()
print("parent")
