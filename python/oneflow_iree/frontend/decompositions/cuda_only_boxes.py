"""The detectors' ops that have a kernel only for CUDA: `roi_align`, and the steps of an IoU."""

from __future__ import annotations

import math
from typing import Any

from oneflow_iree.frontend.decompositions.cuda_only import check, cuda_only
from oneflow_iree.frontend.framework import import_oneflow


@cuda_only
def roi_align(
    x: Any,
    rois: Any,
    spatial_scale: float,
    pooled_h: int,
    pooled_w: int,
    sampling_ratio: int,
    aligned: bool,
) -> Any:
    """Each bin is the mean of a grid of bilinear samples. A row of `rois` is n, x1, y1, x2, y2.

    As with the kernel, the boxes get no gradient.
    """
    flow = import_oneflow()
    check(x.ndim == 4 and tuple(rois.shape)[1:] == (5,), "x must be NCHW, and rois have 5 columns")
    batch, channels, height, width = x.shape
    corners = rois.detach()[:, 1:] * spatial_scale - (0.5 if aligned else 0.0)
    rows, down = _samples(corners[:, 1], corners[:, 3], height, pooled_h, sampling_ratio, aligned)
    columns, across = _samples(
        corners[:, 0], corners[:, 2], width, pooled_w, sampling_ratio, aligned
    )
    pixels = x.permute(0, 2, 3, 1).reshape(batch * height * width, channels)
    first_row = rois[:, 0].to(flow.int64).reshape(-1, 1) * height
    total: Any = 0
    for row, row_weight in rows:
        for column, column_weight in columns:
            index = ((first_row + row) * width).unsqueeze(2) + column.unsqueeze(1)
            weight = row_weight.unsqueeze(2) * column_weight.unsqueeze(1)
            total = total + flow._C.gather(pixels, index, 0) * weight.unsqueeze(3)
    count = rois.shape[0]
    total = total.reshape(count, pooled_h, down, pooled_w * across * channels).sum(2)
    total = total.reshape(count, pooled_h, pooled_w, across, channels).sum(3)
    return total.permute(0, 3, 1, 2).contiguous()


def _samples(
    start: Any, end: Any, size: int, bins: int, ratio: int, aligned: bool
) -> tuple[list[tuple[Any, Any]], int]:
    """Along one axis: each sample's two pixels and their weights, and the samples in a bin.

    Without a ratio, each box has its own number. All get the largest, and the rest weigh nothing.
    """
    flow = import_oneflow()
    length = end - start if aligned else (end - start).clamp(min=1.0)
    step = (length / flow._C.constant((), bins, dtype=length.dtype)).reshape(-1, 1, 1)
    own = flow.full(step.shape, ratio, dtype=step.dtype) if ratio > 0 else step.ceil()
    if ratio <= 0:
        ratio = flow.cat([own.flatten(), flow.ones(1, dtype=own.dtype)]).max().long().item()
    sample = flow.arange(ratio).to(step.dtype)
    is_own, own = sample < own, own.clamp(min=1.0)
    at = start.reshape(-1, 1, 1) + flow.arange(bins).to(step.dtype).unsqueeze(1) * step
    at = at + (sample + 0.5) * step / own
    weight = ((is_own & (at >= -1) & (at <= size)).to(step.dtype) / own).flatten(1)
    last = flow._C.constant((), size - 1, dtype=step.dtype)
    at = flow.minimum(at.clamp(min=0.0), last).flatten(1)
    low = at.floor()
    high, part = flow.minimum(low + 1, last), at - low
    return [(low.long(), weight * (1 - part)), (high.long(), weight * part)], sample.shape[0]


@cuda_only
def fused_get_boundding_boxes_coord(  # sic
    x1: Any, y1: Any, w1: Any, h1: Any, x2: Any, y2: Any, w2: Any, h2: Any
) -> Any:
    spans = ((x1, w1), (y1, h1), (x2, w2), (y2, h2))
    return tuple(middle + size * half for middle, size in spans for half in (-0.5, 0.5))


@cuda_only
def fused_get_center_dist(
    b1_x1: Any, b1_x2: Any, b2_x1: Any, b2_x2: Any, b1_y1: Any, b1_y2: Any, b2_y1: Any, b2_y2: Any
) -> Any:
    across, down = b2_x1 + b2_x2 - b1_x1 - b1_x2, b2_y1 + b2_y2 - b1_y1 - b1_y2
    return (across.square() + down.square()) / 4


@cuda_only
def fused_get_intersection_area(
    b1_x1: Any, b1_x2: Any, b2_x1: Any, b2_x2: Any, b1_y1: Any, b1_y2: Any, b2_y1: Any, b2_y2: Any
) -> Any:
    flow = import_oneflow()
    width = flow.minimum(b1_x2, b2_x2) - flow.maximum(b1_x1, b2_x1)
    height = flow.minimum(b1_y2, b2_y2) - flow.maximum(b1_y1, b2_y1)
    return flow.where((width > 0) & (height > 0), width * height, flow.zeros_like(width))


@cuda_only
def fused_get_convex_diagonal_squared(
    b1_x1: Any,
    b1_x2: Any,
    b2_x1: Any,
    b2_x2: Any,
    b1_y1: Any,
    b1_y2: Any,
    b2_y1: Any,
    b2_y2: Any,
    eps: float,
) -> Any:
    flow = import_oneflow()
    width = flow.maximum(b1_x2, b2_x2) - flow.minimum(b1_x1, b2_x1)
    height = flow.maximum(b1_y2, b2_y2) - flow.minimum(b1_y1, b2_y1)
    return width.square() + height.square() + eps


@cuda_only
def fused_get_iou(w1: Any, h1: Any, w2: Any, h2: Any, inter: Any, eps: float) -> Any:
    return inter / (w1 * h1 + w2 * h2 - inter + eps)


@cuda_only
def fused_get_ciou_diagonal_angle(w1: Any, h1: Any, w2: Any, h2: Any, eps: float) -> Any:
    return ((w2 / (h2 + eps)).atan() - (w1 / (h1 + eps)).atan()).square() * (4 / math.pi**2)


@cuda_only
def fused_get_ciou_result(v: Any, iou: Any, rho2: Any, c2: Any, eps: float) -> Any:
    """The kernel's gradient takes `alpha` for a constant."""
    alpha = (v / (v - iou + (1 + eps))).detach()
    return iou - (rho2 / c2 + v * alpha), alpha
