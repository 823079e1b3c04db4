"""The parts of a layer that all the architectures share. States are [batch, sequence, features]."""

from __future__ import annotations

from functools import partial

import oneflow as flow
from oneflow import Tensor, nn

ACTIVATIONS = {
    "gelu": nn.GELU,
    "tanh_gelu": partial(nn.GELU, approximate="tanh"),
    "relu": nn.ReLU,
    "silu": nn.SiLU,
    "tanh": nn.Tanh,
}


class Attention(nn.Module):
    """Multi-head attention, then the residual sum with `x` and its norm."""

    def __init__(
        self,
        size: int,
        heads: int,
        norm: nn.Module,
        *,
        value_size: int | None = None,
        has_qkv_bias: bool = True,
    ) -> None:
        super().__init__()
        self.heads, self.head_size = heads, size // heads
        self.query = nn.Linear(size, size, bias=has_qkv_bias)
        self.key = nn.Linear(size, size, bias=has_qkv_bias)
        self.value = nn.Linear(value_size or size, size, bias=has_qkv_bias)
        self.output = nn.Linear(size, size)
        self.norm = norm

    def forward(
        self, x: Tensor, queries: Tensor, keys: Tensor, values: Tensor, bias: Tensor | None
    ) -> Tensor:
        return self.norm(self.attend(queries, keys, values, bias) + x)

    def attend(self, queries: Tensor, keys: Tensor, values: Tensor, bias: Tensor | None) -> Tensor:
        query = self._by_head(self.query(queries))
        key, value = self._by_head(self.key(keys)), self._by_head(self.value(values))
        scores = flow.matmul(query, key.transpose(2, 3)) * self.head_size**-0.5
        if bias is not None:
            scores = scores + bias
        mixed = flow.matmul(flow.softmax(scores, dim=3), value)
        return self.output(mixed.transpose(1, 2).reshape(*queries.shape))

    def _by_head(self, x: Tensor) -> Tensor:
        return x.reshape(x.shape[0], x.shape[1], self.heads, self.head_size).transpose(1, 2)


class FeedForward(nn.Module):
    def __init__(self, size: int, inner_size: int, activation: str, norm: nn.Module) -> None:
        super().__init__()
        self.inner = nn.Linear(size, inner_size)
        self.activation = ACTIVATIONS[activation]()
        self.output = nn.Linear(inner_size, size)
        self.norm = norm

    def forward(self, x: Tensor) -> Tensor:
        return self.norm(self.transform(x) + x)

    def transform(self, x: Tensor) -> Tensor:
        return self.output(self.activation(self.inner(x)))
