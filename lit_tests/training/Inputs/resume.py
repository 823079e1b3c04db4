"""Takes steps with a bundle, and saves it again. Importing OneFlow is an error here."""

import sys

import numpy as np

sys.modules["oneflow"] = None

import oneflow_iree as ofi  # noqa: E402

bundle, data, losses = sys.argv[1:]
step, arrays = ofi.load(bundle), np.load(data)
np.save(losses, [step(x, y) for x, y in zip(arrays["x"], arrays["y"], strict=True)])
step.save(bundle)
