"""Functions at which OneFlow's autograd raises, since it has no gradient for their ops.

We may have one. So a trace calls them unseen by autograd, and a missing rule is refused later.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from oneflow_iree.frontend.capture.job import flagged, with_history
from oneflow_iree.frontend.decompositions.registry import decomposes
from oneflow_iree.frontend.framework import import_oneflow, is_oneflow_tensor

_METHODS = ("erfinv", "erfinv_", "index_add", "index_add_", "scatter")
_FUNCTIONS = (
    *("ctc_greedy_decoder", "quantization", "reduce_all", "reduce_any", "scatterndlike"),
    *("sqrt_square_sum", "unsorted_segment_sum"),
)


@decomposes(
    *(f"Tensor.{name}" for name in (*_METHODS, "all", "any")),
    *(f"_C.{name}" for name in (*_METHODS, *_FUNCTIONS)),
    takes_global=True,
)
def _unseen(original: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    flow = import_oneflow()
    tensors = list(filter(is_oneflow_tensor, (*args, *kwargs.values())))
    if not (flow.is_grad_enabled() and any(x.requires_grad for x in tensors)):
        return original(*args, **kwargs)
    # Not `no_grad`, which the trace would note.
    with flow._oneflow_internal.autograd.AutoGradMode(False):
        result = original(*args, **kwargs)
    if result is tensors[0]:
        return flagged(result)
    return with_history(result) if is_oneflow_tensor(result) else result
