"""MobileBERT's layers, which work on narrow states between wide ones, and its embedding."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import oneflow as flow
from oneflow import Tensor, nn

from oneflow_iree.ir.types import Array
from oneflow_iree.models.transformers.blocks import Attention, FeedForward
from oneflow_iree.models.transformers.config import Config, MobileConfig


class NoNorm(nn.Module):
    """A layer norm's scale and shift, without its statistics."""

    def __init__(self, size: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(flow.ones(size))
        self.bias = nn.Parameter(flow.zeros(size))

    def forward(self, x: Tensor) -> Tensor:
        return x * self.weight + self.bias


def norm(mobile: MobileConfig, size: int, epsilon: float) -> nn.Module:
    return nn.LayerNorm(size, eps=epsilon) if mobile.has_layer_norms else NoNorm(size)


class WordProjection(nn.Linear):
    """Widens each word, along with the next and the previous one if it has trigrams."""

    def __init__(self, config: Config, mobile: MobileConfig) -> None:
        super().__init__(config.word_size * (3 if mobile.has_trigrams else 1), config.hidden_size)
        self.has_trigrams = mobile.has_trigrams

    def forward(self, words: Tensor) -> Tensor:
        if self.has_trigrams:
            padded = nn.functional.pad(words, (0, 0, 1, 1))
            words = flow.cat([padded[:, 2:], words, padded[:, :-2]], dim=2)
        return super().forward(words)


class Projection(nn.Module):
    def __init__(self, config: Config, mobile: MobileConfig, size: int, new_size: int) -> None:
        super().__init__()
        self.linear = nn.Linear(size, new_size)
        self.norm = norm(mobile, new_size, config.epsilon)

    def forward(self, x: Tensor, residual: Tensor | None = None) -> Tensor:
        return self.norm(self.linear(x) if residual is None else self.linear(x) + residual)


class Layer(nn.Module):
    def __init__(self, config: Config, mobile: MobileConfig) -> None:
        super().__init__()
        self.mobile = mobile
        wide, narrow, stack = config.hidden_size, mobile.size, config.encoder

        def feed_forward(epsilon: float) -> FeedForward:
            last = norm(mobile, narrow, epsilon)
            return FeedForward(narrow, stack.inner_size, config.activation, last)

        if mobile.has_bottleneck:
            self.bottleneck = Projection(config, mobile, wide, narrow)
            self.expansion = Projection(config, mobile, narrow, wide)
        if mobile.queries_from == "query_bottleneck":
            self.query_bottleneck = Projection(config, mobile, wide, narrow)
        self.attention = Attention(
            narrow,
            stack.heads,
            norm(mobile, narrow, config.epsilon),
            value_size=narrow if mobile.queries_from == "bottleneck" else wide,
        )
        self.early_feed_forwards = nn.ModuleList(
            [feed_forward(config.epsilon) for _ in range(mobile.feed_forwards - 1)]
        )
        self.feed_forward = feed_forward(mobile.fixed_epsilon)

    def forward(self, wide: Tensor, bias: Tensor | None) -> Tensor:
        x = self.bottleneck(wide) if self.mobile.has_bottleneck else wide
        queries = values = x if self.mobile.queries_from == "bottleneck" else wide
        if self.mobile.queries_from == "query_bottleneck":
            queries = self.query_bottleneck(wide)
        x = self.attention(x, queries, queries, values, bias)
        for feed_forward in (*self.early_feed_forwards, self.feed_forward):
            x = feed_forward(x)
        return self.expansion(x, wide) if self.mobile.has_bottleneck else x


def calibrate(module: nn.Module, inputs: Sequence[Array]) -> None:
    """Scale each NoNorm as training would. With random ones, a full-size model overflows."""

    def rescale(part: NoNorm, arguments: tuple[Tensor]) -> None:
        size = np.sqrt(np.mean(np.square(arguments[0].numpy(), dtype=np.float64)))
        part.weight.copy_(part.weight / float(size))

    parts = [part for part in module.modules() if isinstance(part, NoNorm)]
    for part in parts:
        part.register_forward_pre_hook(rescale)
    with flow.no_grad():
        module(*map(flow.tensor, inputs))
    for part in parts:
        part._forward_pre_hooks.clear()  # OneFlow gives no handle to remove one by.
