"""The one module for all the decoders. Hidden states are [batch, token, feature]."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import oneflow as flow
import oneflow.nn.functional as F
from oneflow import Tensor, nn

from oneflow_iree.ir.types import FLOAT16, FLOAT32, INT8, Array
from oneflow_iree.models.decoders import audio
from oneflow_iree.models.decoders.checkpoints import Affine, Parts
from oneflow_iree.models.decoders.config import Config, StackConfig
from oneflow_iree.models.decoders.rotary import rotations
from oneflow_iree.support.errors import Error

_FIXED_TABLES = ("fourier", "bands", "cosines", "sines")
_ACTIVATIONS = {
    "gelu": nn.GELU,
    "tanh_gelu": partial(nn.GELU, approximate="tanh"),
    "relu": nn.ReLU,
    "silu": nn.SiLU,
}


def _tensor(array: Array | None) -> Tensor | None:
    return None if array is None else flow.tensor(np.ascontiguousarray(array))


class Linear(nn.Module):
    """Its weight may be float16, or int8 with a scale for each output. Sums are in float32."""

    def __init__(self, part: Affine, bits: int) -> None:
        super().__init__()
        weight, scales = part.weight, None
        if bits < 32:
            peaks = np.abs(weight).max(axis=1)
            if not peaks.max() <= np.finfo(FLOAT16 if bits == 16 else FLOAT32).max:
                raise Error(f"a weight is {peaks.max()}, which does not fit in {bits} bits")
            if bits == 8:
                scales = np.maximum(peaks / 127, np.finfo(FLOAT32).tiny)
                weight = np.rint(weight / scales[:, None])
            weight = weight.astype(FLOAT16 if bits == 16 else INT8)
        for name, value in {"weight": weight, "scales": scales, "bias": part.bias}.items():
            self.register_buffer(name, _tensor(value))

    def forward(self, x: Tensor) -> Tensor:
        x = F.linear(x, self.weight.float())
        x = x if self.scales is None else x * self.scales
        return x if self.bias is None else x + self.bias

    def rows(self, ids: Tensor) -> Tensor:
        """As an embedding."""
        x = F.embedding(ids, self.weight.float())
        return x if self.scales is None else x * F.embedding(ids, self.scales.unsqueeze(1))


class Norm(nn.Module):
    """A layer norm, or without a bias an RMS norm."""

    def __init__(self, part: Affine, epsilon: float) -> None:
        super().__init__()
        self.epsilon = epsilon
        self.register_buffer("weight", _tensor(part.weight))
        self.register_buffer("bias", _tensor(part.bias))

    def forward(self, x: Tensor) -> Tensor:
        if self.bias is not None:
            x = x - x.mean(dim=-1, keepdim=True)
        x = x * flow.rsqrt(x.square().mean(dim=-1, keepdim=True) + self.epsilon) * self.weight
        return x if self.bias is None else x + self.bias


@dataclass(frozen=True)
class Maker:
    """Makes the layers under a path."""

    config: Config
    parts: Parts
    bits: int
    path: str = ""

    def under(self, name: str) -> Maker:
        return replace(self, path=f"{self.path}{name}.")

    def has(self, name: str) -> bool:
        return self.path + name in self.parts

    def take(self, name: str) -> Affine:
        """Each is freed once its layer has a copy."""
        return self.parts.pop(self.path + name)

    def linear(self, name: str) -> Linear:
        return Linear(self.take(name), self.bits)

    @property
    def key_dtype(self) -> flow.dtype:
        """That of keys and values. In a long context, a step spends much time on reading them."""
        return flow.float32 if self.bits == 32 else flow.float16

    def cache(self, tokens: int, features: int) -> Tensor:
        return flow.zeros(1, tokens, 2 * features, dtype=self.key_dtype)

    def norm(self) -> Norm:
        return Norm(self.take("norm"), self.config.epsilon)


@dataclass(frozen=True)
class Span:
    """Where a call's tokens are in their sequence, and what follows from that for every layer."""

    start: int
    stop: int
    hidden: Tensor | None
    """[query, key]: what a query must not see."""
    turns: tuple[Tensor, Tensor] | None = None
    """See `_rotated`."""
    is_cached: bool = False


def _attended(queries: Tensor, packed: Tensor, stack: StackConfig, hidden: Tensor | None) -> Tensor:
    """Each token of `packed` has its keys and then its values."""
    packed, width = packed.float(), stack.key_heads * stack.head_size

    def by_head(x: Tensor) -> Tensor:
        return x.reshape(x.shape[0], x.shape[1], stack.key_heads, stack.head_size).transpose(1, 2)

    keys, values = by_head(packed[:, :, :width]), by_head(packed[:, :, width:])
    scores = flow.matmul(by_head(queries), keys.transpose(2, 3)) * stack.head_size**-0.5
    scores = scores if hidden is None else scores.masked_fill(hidden, -math.inf)
    return flow.matmul(scores.softmax(-1), values).transpose(1, 2).reshape(*queries.shape)


def _rotated(x: Tensor, cosines: Tensor, sines: Tensor) -> Tensor:
    """The tables are [token, part, 1, half of a head, feature], for each part of `x`'s features."""
    _, parts, _, _, size = cosines.shape
    halves = x.reshape(x.shape[0], x.shape[1], parts, x.shape[2] // (2 * parts * size), 2, size)
    return (halves * cosines + flow.flip(halves, [4]) * sines).reshape(*x.shape)


class Attention(nn.Module):
    """The query heads that share a key head count as further queries, so no key is repeated."""

    def __init__(self, maker: Maker, stack: StackConfig, context: int) -> None:
        super().__init__()
        self.stack, self.norm, self.key_dtype = stack, maker.norm(), maker.key_dtype
        self.packed, self.output = maker.linear("packed"), maker.linear("output")
        if context:
            self.register_buffer("cache", maker.cache(context, stack.key_heads * stack.head_size))

    def forward(self, x: Tensor, span: Span) -> Tensor:
        stack, (batch, tokens, _) = self.stack, x.shape
        group, width = stack.heads // stack.key_heads, stack.heads * stack.head_size
        packed = self.packed(self.norm(x))
        queries, packed = packed[:, :, :width], packed[:, :, width:]
        if span.turns is not None:
            cosines, sines = span.turns
            queries = _rotated(queries, cosines[:, :1], sines[:, :1])
            packed = _rotated(packed, cosines, sines)
        packed = packed.to(self.key_dtype)
        if span.is_cached:
            self.cache[:, span.start : span.stop] = packed
            packed = self.cache[:, : span.stop]
        queries = queries.reshape(batch, tokens * group, width // group)
        attended = _attended(queries, packed, stack, span.hidden)
        return x + self.output(attended.reshape(batch, tokens, width))


class CrossAttention(nn.Module):
    def __init__(self, maker: Maker, stack: StackConfig, context: int) -> None:
        super().__init__()
        self.stack, self.norm, self.query = stack, maker.norm(), maker.linear("query")
        self.packed, self.output = maker.linear("packed"), maker.linear("output")
        self.key_dtype = maker.key_dtype
        if context and (encoder := maker.config.encoder):
            self.register_buffer("cache", maker.cache(encoder.positions, maker.config.hidden_size))

    def keys_and_values(self, encoded: Tensor) -> Tensor:
        return self.packed(encoded).to(self.key_dtype)

    def forward(self, x: Tensor, encoded: Tensor | None) -> Tensor:
        packed = self.cache if encoded is None else self.keys_and_values(encoded)
        return x + self.output(_attended(self.query(self.norm(x)), packed, self.stack, None))


class FeedForward(nn.Module):
    def __init__(self, maker: Maker) -> None:
        super().__init__()
        self.norm, self.activation = maker.norm(), _ACTIVATIONS[maker.config.activation]()
        self.inner, self.output = maker.linear("inner"), maker.linear("output")
        self.factor = maker.linear("factor") if maker.has("factor") else None

    def forward(self, x: Tensor) -> Tensor:
        normal = self.norm(x)
        inner = self.activation(self.inner(normal))
        return x + self.output(inner if self.factor is None else inner * self.factor(normal))


class Layer(nn.Module):
    def __init__(self, maker: Maker, stack: StackConfig, context: int) -> None:
        super().__init__()
        self.attention = Attention(maker.under("attention"), stack, context)
        cross = maker.under("cross")
        self.cross = CrossAttention(cross, stack, context) if cross.has("norm") else None
        self.feed_forward = FeedForward(maker.under("feed_forward"))

    def forward(self, x: Tensor, span: Span, encoded: Tensor | None = None) -> Tensor:
        x = self.attention(x, span)
        return self.feed_forward(x if self.cross is None else self.cross(x, encoded))


def _layers(maker: Maker, stack: StackConfig, context: int) -> nn.ModuleList:
    makers = (maker.under(f"layers.{index}") for index in range(stack.layers))
    return nn.ModuleList(Layer(each, stack, context) for each in makers)


class Encoder(nn.Module):
    """Whisper's, from the samples of a window on."""

    def __init__(self, maker: Maker, stack: StackConfig) -> None:
        super().__init__()
        self.register_buffer("fourier", _tensor(audio.fourier_filters()[:, None]))
        self.register_buffer("bands", _tensor(audio.mel_filters(maker.config.mel_bins)))
        for name in ("first", "second"):
            part = maker.take(name)
            self.register_buffer(f"{name}_weight", _tensor(part.weight))
            self.register_buffer(f"{name}_bias", _tensor(part.bias))
        self.register_buffer("positions", _tensor(maker.take("positions").weight))
        self.layers, self.norm = _layers(maker, stack, 0), maker.norm()

    def forward(self, samples: Tensor) -> Tensor:
        count = self.positions.shape[0] * audio.SAMPLES_OF_A_POSITION
        if samples.ndim != 2 or samples.shape[1] != count:
            raise Error(f"the samples must be [batch, {count}], but are {tuple(samples.shape)}")
        x = F.gelu(F.conv1d(self.log_mel(samples), self.first_weight, self.first_bias, padding=1))
        x = F.gelu(F.conv1d(x, self.second_weight, self.second_bias, stride=2, padding=1))
        x = x.transpose(1, 2) + self.positions
        for layer in self.layers:
            x = layer(x, Span(0, x.shape[1], None))
        return self.norm(x)

    def log_mel(self, samples: Tensor) -> Tensor:
        """[batch, band, frame]. A frame is centred on its first sample, and the last is dropped."""
        edges = audio.FRAME // 2, audio.FRAME // 2 - audio.HOP
        padded = F.pad(samples.unsqueeze(1), edges, mode="reflect")
        squares = F.conv1d(padded, self.fourier, stride=audio.HOP).transpose(1, 2).square()
        count = self.bands.shape[1]
        power = F.linear(squares[:, :, :count] + squares[:, :, count:], self.bands)
        level = flow.log(power.clamp(min=1e-10)) * (1 / math.log(10))
        floor = flow.amax(level, dim=(1, 2), keepdim=True) - 8
        return ((flow.maximum(level, floor) + 4) / 4).transpose(1, 2)


def _make_trainable(model: nn.Module) -> None:
    for module in model.modules():
        for name, tensor in list(module.named_buffers(recurse=False)):
            if name not in _FIXED_TABLES:
                setattr(module, name, nn.Parameter(tensor))


class Decoder(nn.Module):
    """`forward` is one pass over whole sequences. With a `context`, it has a key-value cache of so
    many tokens, for one sequence, which `encode`, `prefill` and `decode` share. Without one,
    weights of 32 bits are parameters, which can be trained."""

    def __init__(self, config: Config, parts: Parts, bits: int, context: int) -> None:
        super().__init__()
        maker, stack = Maker(config, parts, bits), config.decoder
        self.config, self.longest = config, context or stack.positions
        self.words = maker.linear("words")
        self.head = None if config.is_tied else maker.linear("head")
        if config.rotary is None:
            self.register_buffer("positions", _tensor(maker.take("positions").weight))
        else:
            cosines, sines = rotations(config.rotary, stack.head_size, self.longest)
            # For the keys and then the values, which stay as they are.
            ones, zeros = np.ones_like(cosines), np.zeros_like(sines)
            tables = {
                "cosines": (cosines, cosines, ones, ones),
                "sines": (-sines, sines, zeros, zeros),
            }
            for name, halves in tables.items():
                table = np.stack(halves, 1).reshape(self.longest, 2, 1, 2, -1)
                self.register_buffer(name, _tensor(table))
        self.layers, self.norm = _layers(maker, stack, context), maker.norm()
        self.encoder = Encoder(maker.under("encoder"), config.encoder) if config.encoder else None
        if bits == 32 and not context:
            _make_trainable(self)

    def forward(self, input_ids: Tensor, samples: Tensor | None = None) -> Tensor:
        """The logits of the token after each one. Whisper needs a window of samples too."""
        if input_ids.ndim != 2 or input_ids.dtype not in (flow.int32, flow.int64):
            found = f"{tuple(input_ids.shape)} of {input_ids.dtype}"
            raise Error(f"input_ids must be integers as [batch, sequence], not {found}")
        if (samples is None) != (self.encoder is None):
            raise Error("Whisper takes input_ids and samples, and other decoders only input_ids")
        if not input_ids.is_lazy:  # OneFlow's lookup would give zeros, or abort.
            ids, limit = input_ids.numpy(), self.config.vocab_size
            if (outside := ids[(ids < 0) | (ids >= limit)]).size:
                raise Error(
                    f"input_ids holds {outside[0]}, which is out of the range 0 to {limit - 1}"
                )
        encoded = None if self.encoder is None else self.encoder(samples)
        span = self._span(0, input_ids.shape[1], is_cached=False)
        return self._logits(self._hidden(input_ids, span, encoded))

    def encode(self, samples: Tensor) -> Tensor:
        """Keeps the keys and values of a window for the later calls, and gives its encoding."""
        assert self.encoder is not None
        encoded = self.encoder(samples)
        for layer in self.layers:
            layer.cross.cache.copy_(layer.cross.keys_and_values(encoded))
        return encoded

    def prefill(self, ids: Tensor, sequence: Tensor) -> Tensor:
        """The logits after `ids`, [1, count], which are the last tokens of the sequence so far.

        Only the length of `sequence` matters. The tokens before `ids` must be in the cache.
        """
        count, total = ids.shape[1], sequence.shape[0]
        hidden = self._hidden(ids, self._span(total - count, total, is_cached=True))
        return self._logits(hidden[:, count - 1 : count])

    def decode(self, ids: Tensor, sequence: Tensor) -> Tensor:
        """As `prefill`, for one token."""
        total = sequence.shape[0]
        span = self._span(total - 1, total, is_cached=True, is_masked=False)
        return self._logits(self._hidden(ids, span))

    def _span(self, start: int, stop: int, *, is_cached: bool, is_masked: bool = True) -> Span:
        if start < 0 or stop <= start:
            raise Error("a call needs some tokens, and a sequence that ends with them")
        if stop > self.longest:
            raise Error(f"a sequence has {stop} tokens, but the model takes at most {self.longest}")
        stack, hidden, turns = self.config.decoder, None, None
        if is_masked:
            group = stack.heads // stack.key_heads
            queries = flow.arange((stop - start) * group) + start * group
            hidden = (flow.arange(stop) * group).unsqueeze(0) > queries.unsqueeze(1)
        if self.config.rotary is not None:
            turns = self.cosines[start:stop], self.sines[start:stop]
        return Span(start, stop, hidden, turns, is_cached)

    def _hidden(self, ids: Tensor, span: Span, encoded: Tensor | None = None) -> Tensor:
        x = self.words.rows(ids)
        if self.config.rotary is None:
            x = x + self.positions[span.start : span.stop]
        for layer in self.layers:
            x = layer(x, span, encoded)
        return x

    def _logits(self, hidden: Tensor) -> Tensor:
        return (self.words if self.head is None else self.head)(self.norm(hidden))


class Entry(nn.Module):
    """One method of a decoder as a program. Its tensors have the same names in each."""

    def __init__(self, decoder: Decoder, method: str) -> None:
        super().__init__()
        self.decoder, self.method = decoder, method

    def forward(self, *inputs: Tensor) -> Tensor:
        return getattr(self.decoder, self.method)(*inputs)
