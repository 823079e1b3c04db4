import os

import numpy as np
import oneflow as flow
from oneflow import nn

from oneflow_iree.testing import case, f32, seeded

IS_PYTORCH = flow.Tensor.__module__ == "torch"

case("weights", seeded(nn.Sequential(nn.Conv1d(2, 3, 2), nn.BatchNorm1d(3))), f32(2, 2, 5))
case("oneflow_crashes", lambda x: x if IS_PYTORCH else os.abort(), f32(2))
case("pytorch_crashes", lambda x: os.abort() if IS_PYTORCH else x, f32(2))
case("pytorch_raises", lambda x: x.reshape(3) if IS_PYTORCH else x, f32(2))
case("values", lambda x: x + int(IS_PYTORCH), f32(2))
case("dtype_and_values", lambda x: x.double() + 1 if IS_PYTORCH else x, f32(2))
case("shape", lambda x: x[None] if IS_PYTORCH else x, f32(2))
case("count", lambda x: [x] * (1 + IS_PYTORCH), f32(2))
case("expects_pytorch", lambda x: x + int(IS_PYTORCH), f32(2), expected=lambda x: x + 1)
case("expects_neither", lambda x: x + int(IS_PYTORCH), f32(2), expected=lambda x: x + 2)
case("expects_wrongly", flow.relu, f32(2), expected=np.float32([-1, -1]))
case("no_function", flow._C.identity, f32(2))
case("no_layer", seeded(nn.FusedBatchNorm2d(2)), f32(1, 2, 2, 2))
case("no_argument", nn.Dropout(0.0, generator=None), f32(2))
case("refused", lambda x: x.numpy(), f32(2), raises="data-dependent")
