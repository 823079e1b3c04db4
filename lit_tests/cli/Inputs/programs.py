import ctypes
import os
import sys
import time

import oneflow as flow
from oneflow import nn


def mlp():
    flow.manual_seed(0)
    return nn.Sequential(nn.Linear(4, 3), nn.ReLU(), nn.Linear(3, 2)).eval()


class Graph(nn.Graph):
    def __init__(self):
        super().__init__()
        self.net = mlp()

    def build(self, x):
        return self.net(x)


def two_outputs(x, y):
    return {"sum": x + y, "relu": x.relu()}


def chatty(x):
    print("from Python")
    os.write(1, b"from the descriptor\n")
    ctypes.CDLL(None).puts(b"from C")
    return x.relu()


def ignores_its_input(x):
    return x * 0


def sleeps(x):
    print("asleep", file=sys.stderr, flush=True)
    time.sleep(60)


def random_op(x):
    return x + flow.bernoulli(x, generator=flow.Generator())


def loops_on_data(x):
    return [x + step for step in range(x.argmax().item())]


class Training(nn.Module):
    def __init__(self):
        super().__init__()
        self.norm = nn.BatchNorm1d(4)

    def forward(self, x):
        return self.norm(x)
