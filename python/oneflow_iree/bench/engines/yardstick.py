"""A large float32 matmul in NumPy's BLAS: what this machine can do, at this moment."""

from __future__ import annotations

import numpy as np

from oneflow_iree.bench.engines.job import Job, Loaded

_SIZE = 1536
FLOPS = 2 * _SIZE**3


def load(job: Job) -> Loaded:
    left, right, product = np.random.default_rng(0).random((3, _SIZE, _SIZE), np.float32)
    return Loaded(lambda: [np.matmul(left, right, out=product)], np.__version__)
