"""Non-maximum suppression, for which OneFlow has a kernel only on CUDA."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from oneflow_iree.frontend.capture.numbers import is_constant
from oneflow_iree.frontend.decompositions.control_flow import while_loop
from oneflow_iree.frontend.decompositions.registry import decomposes
from oneflow_iree.frontend.framework import import_oneflow
from oneflow_iree.support.errors import Error


@decomposes("_C.nms", in_eager=True)
def nms(_: Callable[..., Any], x: Any, iou_threshold: Any, keep_n: int = -1) -> Any:
    """Flags the boxes to keep, given the best first. Each one kept takes a pass over them all."""
    flow = import_oneflow()
    if x.ndim != 2 or x.shape[1] != 4 or not x.is_floating_point():
        raise Error("nms needs a matrix of floats, with a row (x1, y1, x2, y2) for each box")
    if is_constant(count := x.shape[0]) and count == 0:
        return flow.zeros(0, dtype=flow.int8)
    if is_constant(iou_threshold):
        iou_threshold = float(np.float32(iou_threshold))
    places = flow.arange(count)

    def keep_next(best: Any, kept: Any) -> tuple[Any, Any]:
        is_later = places > best
        overlaps = _iou(flow._C.gather(x, best.reshape(1), axis=0), x) > iou_threshold
        kept = kept & ~(is_later & overlaps)
        return flow.where(is_later & kept, places, flow.zeros_like(places) + count).min(), kept

    kept = while_loop(lambda best, _: best < count, keep_next, 0, places >= 0)[1]
    if keep_n > 0:
        kept = kept & (flow.cumsum(kept.to(flow.int64), 0) <= keep_n)
    return kept.to(flow.int8)


def _iou(first: Any, second: Any) -> Any:
    """The area that two boxes share, over the area that they cover."""
    flow = import_oneflow()
    a, b = ([boxes[:, i] for i in range(4)] for boxes in (first, second))
    width, height = (
        (flow.minimum(a[i + 2], b[i + 2]) - flow.maximum(a[i], b[i])).relu() for i in range(2)
    )
    areas, shared = [(x[2] - x[0]) * (x[3] - x[1]) for x in (a, b)], width * height
    return shared / (areas[0] + areas[1] - shared)
