"""Runs a training graph's `build` on each micro-batch, and hands on each call of `backward()`.

With dynamic sizes, this module's code is followed as if it were the program's own.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from oneflow_iree.frontend.capture.call import current_call
from oneflow_iree.frontend.framework import (
    import_oneflow,
    is_oneflow_tensor,
    is_tracing,
    replaced_in_thread,
)
from oneflow_iree.support.errors import Error
from oneflow_iree.support.trees import flatten

Function = Callable[..., Any]

_SEES_NO_GRADIENT = (
    "build() uses a tensor's .grad, but a graph's optimizers take the gradients themselves; to "
    "clip them, give the parameter group clip_grad_max_norm and clip_grad_norm_type"
)
_ONLY_ONE_SIDE = (
    "build() must call loss.backward() on each side of its branches; to skip the steps whose "
    "gradients are not finite, give the graph a GradScaler"
)
_OTHER_BACKWARD = "an nn.Graph takes its loss from loss.backward(), not flow.autograd.backward()"


def run_build(
    build: Function, arguments: Any, count: int, scale: Any, on_loss: Callable[[Any, Any], None]
) -> Any:
    """`arguments` are the positional ones and the keywords. `on_loss` gets a loss and its gradient.

    As in OneFlow, that is divided by the number of the loss's elements in all micro-batches.
    """
    flow, losses = import_oneflow(), []

    def backward(
        loss: Any, gradient: Any = None, retain_graph: bool = False, create_graph: bool = False
    ) -> None:
        if retain_graph or create_graph:
            _refuse("in an nn.Graph, backward() takes neither retain_graph nor create_graph")
        losses.append(loss)
        on_loss(loss, _seed(loss, gradient) * scale / (loss.numel() * count))

    grad = flow.Tensor.grad
    hidden = property(_refused_in_traces(grad.__get__), _refused_in_traces(grad.__set__))
    with (
        replaced_in_thread(flow.Tensor, "backward", backward),
        replaced_in_thread(flow.Tensor, "grad", hidden),
        replaced_in_thread(flow.autograd, "backward", lambda *_, **__: _refuse(_OTHER_BACKWARD)),
    ):
        results = []
        for index in range(count):
            args, kwargs = arguments if count == 1 else _micro_batch(arguments, index, count)
            results.append(flatten(build(*args, **kwargs), is_oneflow_tensor))
            if not losses and is_tracing() and current_call().asked:
                _refuse(_ONLY_ONE_SIDE)
            if not losses:
                raise Error("the graph has an optimizer, but build() never calls loss.backward()")
    structure = results[0][1]
    if any(other != structure for _, other in results):
        raise Error("build() returns results that are nested differently for its micro-batches")
    return structure.fill([_joined(x) for x in zip(*(x for x, _ in results), strict=True)])


def _refused_in_traces(access: Function) -> Function:
    return lambda *args: _refuse(_SEES_NO_GRADIENT) if is_tracing() else access(*args)


def _refuse(message: str) -> None:
    if is_tracing():
        current_call().refuse(message)
    raise Error(message)


def _seed(loss: Any, gradient: Any) -> Any:
    if not loss.is_floating_point():
        _refuse(f"backward() needs a loss of floats, not of {loss.dtype}")
    if gradient is None and loss.numel() != 1:
        _refuse("backward() of more than one element needs a gradient; or take the mean() first")
    if gradient is not None and gradient.shape != loss.shape:
        _refuse("the gradient that backward() is given must have the shape of the loss")
    return (import_oneflow().ones_like(loss) if gradient is None else gradient).detach()


def _micro_batch(arguments: Any, index: int, count: int) -> Any:
    tensors, structure = flatten(arguments, is_oneflow_tensor)
    for position, x in enumerate(tensors):
        if not x.ndim or x.shape[0] % count:
            raise Error(
                f"gradient accumulation cuts each input into {count} parts, but the first axis of "
                f"input {position} is not a multiple of that"
            )
    sizes = [x.shape[0] // count for x in tensors]
    return structure.fill([x.narrow(0, index * n, n) for x, n in zip(tensors, sizes, strict=True)])


def _joined(parts: Sequence[Any]) -> Any:
    """A copy, since a result may be a parameter, which is about to change."""
    flow, parts = import_oneflow(), [x.detach() for x in parts]
    if len(parts) == 1:
        return parts[0].clone()
    return flow.cat(parts) if parts[0].ndim else flow.stack(parts)
