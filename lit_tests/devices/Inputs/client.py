"""Usage: client.py DEVICE NUMBER CALLS. Its inputs are unlike those of any other NUMBER."""

import sys
from pathlib import Path

import numpy as np

import oneflow_iree as ofi

device, number, calls = sys.argv[1], int(sys.argv[2]), int(sys.argv[3])
try:
    model = ofi.compile(Path(__file__).with_name("scale.mlir"), device=device)
    for value in range(1000 * number, 1000 * number + calls):
        result = model(np.full(4, value, np.float32))
        assert result.tolist() == [value, 2 * value, 3 * value, 4 * value], result
except ofi.Error as error:
    print(f"{type(error).__name__}: {error}")
    sys.exit(2)
