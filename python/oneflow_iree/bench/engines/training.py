"""The training step that `bench --train` times. It is the same in OneFlow and in PyTorch."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from oneflow_iree.bench.engines import OPTIMIZERS
from oneflow_iree.bench.timing import seconds_of

if TYPE_CHECKING:
    from oneflow_iree.ir.types import Array

_CHECKED_STEPS = 2
_ROUNDING, _SHARE_OF_CHANGE = 1e-4, 0.1


def in_training(module: Any) -> Any:
    """Dropout stays off, since the engines draw other numbers and their losses would differ."""
    for layer in module.eval().modules():
        if hasattr(layer, "running_mean"):
            layer.train()
    return module


def optimizer_of(framework: Any, module: Any, name: str, **options: Any) -> Any:
    kind, settings = OPTIMIZERS[name]
    return getattr(framework.optim, kind)(module.parameters(), **settings, **options)


def loss_of(framework: Any, scores: Any, labels: Any) -> Any:
    """The last axis of the model's first output has a score for each class."""
    flat = scores.reshape(-1, scores.shape[-1])
    return framework.nn.functional.cross_entropy(flat, labels.reshape(-1))


def stepping(optimizer: Any, loss: Callable[[], Any]) -> Callable[[], list[Array]]:
    def call() -> list[Array]:
        (found := loss()).backward()
        optimizer.step()
        optimizer.zero_grad(set_to_none=True)
        return [found.detach().numpy()]

    return call


def first_losses(call: Callable[[], Sequence[Array]]) -> tuple[list[Array], float]:
    """The losses to check, as one output, and the seconds of the first step."""
    losses: list[float] = []
    seconds = [seconds_of(lambda: losses.append(call()[0].item())) for _ in range(_CHECKED_STEPS)]
    return [np.array(losses)], seconds[0]


def mismatch(actual: Array, expected: Array) -> str | None:
    """A later loss may be off by a part of what training has changed: gradients round more."""
    bound = _ROUNDING * abs(expected) + _SHARE_OF_CHANGE * abs(expected - expected[0])
    if (abs(actual - expected) <= bound).all():
        return None
    ours, theirs = (", ".join(f"{x:.6g}" for x in losses) for losses in (actual, expected))
    return f"has the losses {ours}, and not {theirs}"
