import os
import time

import numpy as np
import oneflow as flow
from oneflow import nn

from oneflow_iree.testing import ExpectedFailure, case, f32, model_case, seeded

WRONG = {"expected": np.float32([7])}

case("before", flow.relu, f32(3))
case("wrong value", flow.relu, np.float32([1]), **WRONG)
case("wrong op", flow.relu, f32(3), ops="tanh")
case("no error", flow.relu, f32(3), raises="anything")
case("other error", lambda x: x.numpy(), f32(3), raises="anything")
case("crashes", lambda x: os.abort(), f32(3))
case("hangs", lambda x: time.sleep(600), f32(3))
case("breaks the compiler", flow.relu, f32(777))
case("known", flow.relu, np.float32([1]), **WRONG, xfail=ExpectedFailure("compare", "a reason"))
case("mended", flow.relu, f32(3), xfail=ExpectedFailure("compare", "a reason"))
case("other stage", flow.relu, np.float32([1]), **WRONG, xfail=ExpectedFailure("run", "a reason"))
case(
    "other toolchain",
    flow.relu,
    f32(3),
    xfail=ExpectedFailure("run", "a reason", when=("iree-1.0",)),
)
case("slack", flow.relu, np.float32([1]), expected=np.float32([1.001]), slack=(10, "a reason"))
case("slow", flow.relu, f32(3), slow=True)
model_case("model", seeded(nn.Linear(3, 3)), f32(2, 3))
model_case("vacuous model", lambda x: x * 0, f32(2, 3))
case("after", flow.tanh, f32(3))
