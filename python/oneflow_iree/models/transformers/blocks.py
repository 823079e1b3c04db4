"""The layers that all the architectures share. Hidden states are [batch, sequence, features]."""

from __future__ import annotations

from functools import partial

import numpy as np
import oneflow as flow
from oneflow import Tensor, nn

from oneflow_iree.models.transformers.config import Config, StackConfig

ACTIVATIONS = {
    "gelu": nn.GELU,
    "tanh_gelu": partial(nn.GELU, approximate="tanh"),
    "relu": nn.ReLU,
    "silu": nn.SiLU,
    "tanh": nn.Tanh,
}
# Finite, so that a row with every key hidden attends to all alike instead of giving NaN.
_LOWEST = float(np.finfo(np.float32).min)


def attention_bias(mask: Tensor | None, causal_length: int | None = None) -> Tensor | None:
    """Added to [batch, head, query, key] scores, it hides padding and, if causal, the future."""
    hidden = None if mask is None else (mask == 0).unsqueeze(1).unsqueeze(1)
    if causal_length is not None:
        steps = flow.arange(causal_length)
        future = steps.reshape(1, 1, 1, -1) > steps.reshape(1, 1, -1, 1)
        hidden = future if hidden is None else flow.logical_or(hidden, future)
    return None if hidden is None else hidden.to(flow.float32) * _LOWEST


class Attention(nn.Module):
    """Multi-head attention of `x` to `memory`, then the residual sum and its norm."""

    def __init__(self, config: Config, heads: int) -> None:
        super().__init__()
        size = config.hidden_size
        self.heads, self.head_size = heads, size // heads
        self.query = nn.Linear(size, size)
        self.key = nn.Linear(size, size)
        self.value = nn.Linear(size, size)
        self.output = nn.Linear(size, size)
        self.norm = nn.LayerNorm(size, eps=config.epsilon)

    def forward(self, x: Tensor, memory: Tensor, bias: Tensor | None) -> Tensor:
        query = self._by_head(self.query(x))
        key, value = self._by_head(self.key(memory)), self._by_head(self.value(memory))
        scores = flow.matmul(query, key.transpose(2, 3)) * self.head_size**-0.5
        if bias is not None:
            scores = scores + bias
        mixed = flow.matmul(flow.softmax(scores, dim=3), value)
        return self.norm(self.output(mixed.transpose(1, 2).reshape(*x.shape)) + x)

    def _by_head(self, x: Tensor) -> Tensor:
        return x.reshape(x.shape[0], x.shape[1], self.heads, self.head_size).transpose(1, 2)


class FeedForward(nn.Module):
    def __init__(self, config: Config, inner_size: int) -> None:
        super().__init__()
        self.inner = nn.Linear(config.hidden_size, inner_size)
        self.activation = ACTIVATIONS[config.activation]()
        self.output = nn.Linear(inner_size, config.hidden_size)
        self.norm = nn.LayerNorm(config.hidden_size, eps=config.epsilon)

    def forward(self, x: Tensor) -> Tensor:
        return self.norm(self.output(self.activation(self.inner(x))) + x)


class Layer(nn.Module):
    def __init__(self, config: Config, stack: StackConfig, *, has_memory: bool) -> None:
        super().__init__()
        self.attention = Attention(config, stack.heads)
        if has_memory:
            self.cross_attention = Attention(config, stack.heads)
        self.feed_forward = FeedForward(config, stack.inner_size)

    def forward(
        self, x: Tensor, bias: Tensor | None, memory: Tensor | None, memory_bias: Tensor | None
    ) -> Tensor:
        x = self.attention(x, x, bias)
        if memory is not None:
            x = self.cross_attention(x, memory, memory_bias)
        return self.feed_forward(x)


class Stack(nn.Module):
    """An encoder or a decoder: from the embeddings of words to the last hidden state."""

    def __init__(self, config: Config, stack: StackConfig, *, has_memory: bool = False) -> None:
        super().__init__()
        size = config.embedding_size
        self.schedule = stack.schedule
        self.positions = nn.Embedding(config.position_offset + config.longest_sequence, size)
        self.norm = nn.LayerNorm(size, eps=config.epsilon)
        self.projection = nn.Linear(size, config.hidden_size) if config.has_projection else None
        self.layers = nn.ModuleList(
            [Layer(config, stack, has_memory=has_memory) for _ in range(stack.layers)]
        )

    def forward(
        self,
        tokens: Tensor,
        positions: Tensor,
        bias: Tensor | None,
        memory: Tensor | None = None,
        memory_bias: Tensor | None = None,
    ) -> Tensor:
        x = self.norm(tokens + self.positions(positions))
        if self.projection is not None:
            x = self.projection(x)
        for index in self.schedule:
            x = self.layers[index](x, bias, memory, memory_bias)
        return x
