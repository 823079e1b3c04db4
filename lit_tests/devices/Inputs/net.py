import oneflow as flow
from oneflow import nn

from oneflow_iree.testing import seeded


def build():
    layers = [nn.Conv2d(3, 16, 3), nn.BatchNorm2d(16), nn.ReLU(), nn.MaxPool2d(2), nn.Flatten()]
    return seeded(nn.Sequential(*layers, nn.Linear(144, 16), nn.Softmax(1)))


def mixed(x, ids, mask):
    return flow.where(mask, x[ids], -x), ids * 3, ~mask
