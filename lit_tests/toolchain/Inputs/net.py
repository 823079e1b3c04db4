from oneflow import nn

from oneflow_iree.testing import seeded


def build():
    return seeded(nn.Sequential(nn.Linear(16, 16), nn.ReLU()))
