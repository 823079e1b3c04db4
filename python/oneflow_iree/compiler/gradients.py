"""A compiled model has no backward pass. This makes `backward()` say so, and not skip the model."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

from oneflow_iree.frontend import to_tensor
from oneflow_iree.frontend.framework import import_oneflow
from oneflow_iree.ir.types import Array
from oneflow_iree.support.errors import Error


def as_tensors(results: Sequence[Array], *, need_gradient: bool) -> list[Any]:
    if not (need_gradient and import_oneflow().is_grad_enabled()):
        return list(map(to_tensor, results))
    refuse = _refusal()
    return [refuse(x) if x.dtype.kind == "f" else to_tensor(x) for x in results]


@functools.cache
def _refusal() -> Any:
    flow = import_oneflow()

    class CompiledModel(flow.autograd.Function):  # type: ignore[name-defined,misc]
        @staticmethod
        def forward(_: Any, _anchor: Any, result: Any) -> Any:
            return result

        @staticmethod
        def backward(_: Any, *_gradients: Any) -> Any:
            raise Error(
                "backward() has reached a result of a compiled model, which has no backward pass; "
                "train the module itself, or call the model under flow.no_grad() or detach() its "
                "result to treat that as a constant"
            )

    # The anchor stands for the inputs and the weights, which the result need not keep alive.
    anchor = flow.zeros(1, requires_grad=True)
    return lambda array: CompiledModel.apply(anchor, to_tensor(array))
