"""Running sums and products. They go in eager's order, so they round and overflow as it does."""

import operator

from oneflow_iree.lowering.builder import Tensor, axis_index
from oneflow_iree.lowering.builder.iteration import scan
from oneflow_iree.lowering.registry import lowers


@lowers("cumsum")
def cumsum(x: Tensor, *, dim: int) -> Tensor:
    return scan(x, axis_index(dim, x.rank), 0, operator.add) if x.rank else x


@lowers("cumprod")
def cumprod(x: Tensor, *, dim: int) -> Tensor:
    return scan(x, axis_index(dim, x.rank), 1, operator.mul) if x.rank else x
