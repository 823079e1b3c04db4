"""Weights as IREE's runtime takes them."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np
from iree import runtime

from oneflow_iree.ir.types import Array
from oneflow_iree.runtime.memory import aligned


def parameter_index(parameters: Mapping[str, Array]) -> runtime.ParameterIndex:
    index = runtime.ParameterIndex()
    for key, value in parameters.items():
        index.add_buffer(key, aligned(value).reshape(-1).view(np.uint8))
    return index
