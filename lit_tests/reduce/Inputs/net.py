from oneflow import nn

from oneflow_iree.testing import seeded

net = seeded(nn.Sequential(nn.Linear(3, 5), nn.ReLU(), nn.Tanh(), nn.Linear(5, 2)))
