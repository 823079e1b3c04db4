"""The reverse of sliding a window: adding up patches where they overlap."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TypeAlias

from oneflow_iree.ir.types import BOOL, DType
from oneflow_iree.lowering.builder.folds import SUM, fold
from oneflow_iree.lowering.builder.indices import clamped
from oneflow_iree.lowering.builder.loops import Loop, loops
from oneflow_iree.lowering.builder.maps import cast
from oneflow_iree.lowering.builder.scalars import Scalar, constant, select, working_dtype
from oneflow_iree.lowering.builder.tensors import Size, Tensor, static
from oneflow_iree.lowering.builder.windows import Layout, WindowDim

PatchElement: TypeAlias = Callable[[Scalar, Scalar, Sequence[Scalar], Sequence[Scalar]], Scalar]
"""Reads the patches, given the batch, the channel, the taps and the steps."""


def overlap_add(
    element: PatchElement,
    batch_size: Size,
    channels: Size,
    layout: Layout,
    window: Sequence[WindowDim],
    dtype: DType,
) -> Tensor:
    """The image that `window` slides over. Each pixel gathers from the patches that cover it."""
    batch, channel, *pixel = loops(batch_size, channels, *(slide.size for slide in window))
    candidates = loops(*map(_most_overlaps, window))

    def term() -> Scalar:
        taps, steps, covers = [], [], constant(True, BOOL)
        for slide, place, candidate in zip(window, pixel, candidates, strict=True):
            target = place.value + slide.padding
            tap, step = _tap_and_step(slide, target, candidate)
            taps.append(clamped(tap, slide.tap.size))
            steps.append(clamped(step, slide.step.size))
            lands = (steps[-1] * slide.stride + taps[-1] * slide.dilation).equals(target)
            covers &= lands & taps[-1].equals(tap)
        return select(covers, element(batch.value, channel.value, taps, steps), 0)

    over = layout.join([batch], [channel], pixel)
    sums = fold(SUM, over, [], term, working_dtype(dtype), reducing=candidates)
    return cast(sums, dtype)


def _most_overlaps(slide: WindowDim) -> int:
    taps = static(slide.tap.size)
    return -(-taps // slide.stride) if slide.dilation == 1 else taps


def _tap_and_step(slide: WindowDim, target: Scalar, candidate: Loop) -> tuple[Scalar, Scalar]:
    """A patch element that may land on `target`. Without dilation, every stride-th tap does."""
    if slide.dilation == 1:
        tap = target % slide.stride + candidate.value * slide.stride
        return tap, target // slide.stride - candidate.value
    return candidate.value, (target - candidate.value * slide.dilation) // slide.stride
