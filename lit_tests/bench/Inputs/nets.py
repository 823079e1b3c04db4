import os
import sys
import time

import oneflow as flow
from oneflow import nn


class Twins(nn.Module):
    """`second` and `third` are equal layers, so IREE gives them one kernel."""

    def __init__(self):
        super().__init__()
        self.first = nn.Linear(16, 32)
        self.second = nn.Linear(32, 32)
        self.third = nn.Linear(32, 32)
        self.last = nn.Linear(32, 32)

    def forward(self, x):
        x = flow.tanh(self.first(x))
        x = flow.relu(self.second(x))
        x = flow.relu(self.third(x))
        return self.last(x)


def normalized():
    return nn.Sequential(nn.LayerNorm(16), nn.Linear(16, 4))


def small_cnn():
    layers = nn.Conv2d(3, 8, 3), nn.ReLU(), nn.Flatten(), nn.Linear(288, 4)
    return nn.Sequential(*layers).eval()


def with_batch_norm():
    layers = nn.Conv2d(3, 8, 3), nn.BatchNorm2d(8), nn.ReLU(), nn.Dropout(0.5), nn.Flatten()
    return nn.Sequential(*layers, nn.Linear(288, 4))


def _is_nn_graph(x):
    return x.is_lazy and "oneflow_iree.bench.engines.ours" not in sys.modules


def crashes_nn_graph(x):
    if _is_nn_graph(x):
        os.abort()
    return x * 2


def hangs_nn_graph(x):
    if _is_nn_graph(x):
        time.sleep(3600)
    return x * 2


def changes_its_input(x):
    x /= 255
    return x + 1


def differs_when_traced(x):
    return x * (3 if x.is_lazy else 2)
