import numpy as np
import oneflow as flow
from oneflow import nn

from oneflow_iree.testing import case, f32, seeded

IS_PYTORCH = flow.Tensor.__module__ == "torch"
LAYERS = seeded(nn.Sequential(nn.Linear(2, 3), nn.Tanh()))


def cut_in_pytorch(x):
    return flow.erfinv(x) + (x.detach() if IS_PYTORCH else x)


case("eager_fails", flow.erfinv, f32("n", low=-0.5, high=0.5), sizes=[{"n": 2}, {"n": 3}])
case("eager_differs", flow.prod, np.float32([2, 0, 3]))
case("eager_is_right", LAYERS, f32(4, 2))
case("right_by_chance", flow.exp, f32(2))
case("pytorch_differs", cut_in_pytorch, f32(2, low=-0.5, high=0.5))
case("not_listed", flow.erfinv, f32(2))
