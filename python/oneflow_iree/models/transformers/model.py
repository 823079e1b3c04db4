"""The one module for all the models of text: embeddings, an encoder, maybe a decoder, and a head.

Hidden states are [batch, sequence, features].
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import numpy as np
import oneflow as flow
from oneflow import Tensor, nn

from oneflow_iree.models.transformers import mobilebert
from oneflow_iree.models.transformers.blocks import ACTIVATIONS, Attention, FeedForward
from oneflow_iree.models.transformers.config import Config, StackConfig
from oneflow_iree.models.transformers.inputs import INPUT_NAMES, check_inputs

# Finite, so that a row with every key hidden attends to all alike instead of giving NaN.
_LOWEST = float(np.finfo(np.float32).min)


class Transformer(nn.Module):
    def __init__(self, config: Config, *, time_major: bool) -> None:
        super().__init__()
        self.config, self.time_major = config, time_major
        size = config.hidden_size
        self.words = nn.Embedding(config.vocab_size, config.word_size)
        self.word_projection = None
        if config.mobile and config.mobile.has_word_projection:
            self.word_projection = mobilebert.WordProjection(config, config.mobile)
        if config.token_types:
            self.types = nn.Embedding(config.token_types, config.embedding_size)
        self.encoder = Stack(config, config.encoder)
        if config.decoder is not None:
            self.decoder = Stack(config, config.decoder, has_memory=True)
        if config.has_pooler:
            self.pooler = nn.Linear(size, size)
            self.pooler_activation = ACTIVATIONS[config.classifier_activation]()
        if config.head == "vocabulary":
            self.vocabulary_bias = nn.Parameter(flow.zeros(1, config.vocab_size))
        elif config.head == "masked-lm":
            self.masked_lm = MaskedLM(config)
        elif config.head != "none":
            self.classifier = nn.Linear(size, 2 if config.head == "span" else config.labels)

    def forward(
        self,
        input_ids: Tensor,
        attention_mask: Tensor | None = None,
        token_type_ids: Tensor | None = None,
        decoder_input_ids: Tensor | None = None,
        decoder_attention_mask: Tensor | None = None,
    ) -> Tensor | tuple[Tensor, Tensor]:
        given = input_ids, attention_mask, token_type_ids, decoder_input_ids, decoder_attention_mask
        named = {name: x for name, x in zip(INPUT_NAMES, given, strict=True) if x is not None}
        check_inputs(self.config, named, time_major=self.time_major)
        ids, mask, types, decoder_ids, decoder_mask = (
            None if x is None else self._in_other_layout(x) for x in given
        )
        bias = attention_bias(mask)
        hidden = self.encoder(self._tokens(ids, types), self._positions(ids), bias)
        if self.config.decoder is not None:
            decoder_ids = self._shifted(ids) if decoder_ids is None else decoder_ids
            causal_bias = attention_bias(decoder_mask, causal_length=decoder_ids.shape[1])
            tokens, positions = self._tokens(decoder_ids, None), self._positions(decoder_ids)
            hidden = self.decoder(tokens, positions, causal_bias, hidden, bias)
        if self.config.head == "sequence":
            summary = self._summary(hidden, ids, mask)
            if self.config.has_pooler:
                summary = self.pooler_activation(self.pooler(summary))
            return self.classifier(summary)
        return self._for_each_token(self._in_other_layout(hidden))

    def _in_other_layout(self, x: Tensor) -> Tensor:
        """From the caller's layout to batch-major, or back."""
        return x.transpose(0, 1).contiguous() if self.time_major else x

    def _tokens(self, ids: Tensor, types: Tensor | None) -> Tensor:
        x = self.words(ids)
        if self.word_projection is not None:
            x = self.word_projection(x)
        if self.config.embedding_scale != 1:
            x = x * self.config.embedding_scale
        if not self.config.token_types:
            return x
        return x + self.types(flow.zeros(1, dtype=flow.int64) if types is None else types)

    def _positions(self, ids: Tensor) -> Tensor:
        if self.config.model_type == "roberta":  # It counts only the tokens that are not padding.
            is_real = (ids != self.config.pad_id).to(flow.int64)
            return flow.cumsum(is_real, dim=1) * is_real + self.config.pad_id
        offset = self.config.position_offset
        return flow.arange(offset, offset + ids.shape[1])

    def _shifted(self, ids: Tensor) -> Tensor:
        return nn.functional.pad(ids, (1, 0), value=self.config.decoder_start_id)[:, :-1]

    def _summary(self, hidden: Tensor, ids: Tensor, mask: Tensor | None) -> Tensor:
        """The state that stands for a sequence: an encoder's first, or a decoder's last `</s>`."""
        if self.config.decoder is None:
            return hidden[:, 0]
        steps = flow.arange(ids.shape[1])
        is_end = (ids == self.config.last_id).to(flow.int64)
        ranks = is_end * (steps + self.config.longest_sequence)
        ranks = flow.maximum(ranks, steps if mask is None else (mask != 0).to(flow.int64) * steps)
        batch, _, size = hidden.shape
        last = ranks.argmax(dim=1).reshape(batch, 1, 1).expand(batch, 1, size)
        return flow.gather(hidden, 1, last).reshape(batch, size)

    def _for_each_token(self, hidden: Tensor) -> Tensor | tuple[Tensor, Tensor]:
        if self.config.head == "none":
            return hidden
        if self.config.head == "vocabulary":
            return nn.functional.linear(hidden, self.words.weight) + self.vocabulary_bias
        if self.config.head == "masked-lm":
            return self.masked_lm(hidden, self.words.weight)
        logits = self.classifier(hidden)
        return (logits[:, :, 0], logits[:, :, 1]) if self.config.head == "span" else logits


def attention_bias(mask: Tensor | None, causal_length: int | None = None) -> Tensor | None:
    """Added to [batch, head, query, key] scores, it hides padding and, if causal, the future."""
    hidden = None if mask is None else (mask == 0).unsqueeze(1).unsqueeze(1)
    if causal_length is not None:
        steps = flow.arange(causal_length)
        future = steps.reshape(1, 1, 1, -1) > steps.reshape(1, 1, -1, 1)
        hidden = future if hidden is None else flow.logical_or(hidden, future)
    return None if hidden is None else hidden.to(flow.float32) * _LOWEST


class MaskedLM(nn.Module):
    """From each hidden state to a logit for each word."""

    def __init__(self, config: Config) -> None:
        super().__init__()
        size, vocabulary = config.embedding_size, config.vocab_size
        self.dense = nn.Linear(config.hidden_size, size)
        self.activation = ACTIVATIONS[config.masked_lm_activation]()
        self.norm = nn.LayerNorm(size, eps=config.epsilon)
        self.bias = nn.Parameter(flow.zeros(vocabulary))
        self.words = nn.Embedding(vocabulary, config.word_size) if config.has_untied_words else None
        spare = size - config.word_size  # MobileBERT's states are wider than its words.
        self.word_extension = nn.Embedding(spare, vocabulary) if spare else None

    def forward(self, x: Tensor, tied_words: Tensor) -> Tensor:
        words = tied_words if self.words is None else self.words.weight
        if self.word_extension is not None:
            words = flow.cat([words, self.word_extension.weight.transpose(0, 1)], dim=1)
        return nn.functional.linear(self.norm(self.activation(self.dense(x))), words) + self.bias


class Layer(nn.Module):
    def __init__(self, config: Config, stack: StackConfig, *, has_memory: bool) -> None:
        super().__init__()
        size = config.hidden_size
        norm = partial(nn.LayerNorm, size, eps=config.epsilon)
        self.attention = Attention(size, stack.heads, norm())
        if has_memory:
            self.cross_attention = Attention(size, stack.heads, norm())
        self.feed_forward = FeedForward(size, stack.inner_size, config.activation, norm())

    def forward(
        self,
        x: Tensor,
        bias: Tensor | None,
        memory: Tensor | None = None,
        memory_bias: Tensor | None = None,
    ) -> Tensor:
        x = self.attention(x, x, x, x, bias)
        if memory is not None:
            x = self.cross_attention(x, x, memory, memory, memory_bias)
        return self.feed_forward(x)


class Stack(nn.Module):
    """An encoder or a decoder: from the embeddings of words to the last hidden state."""

    def __init__(self, config: Config, stack: StackConfig, *, has_memory: bool = False) -> None:
        super().__init__()
        size = config.embedding_size
        self.schedule = stack.schedule
        self.positions = nn.Embedding(config.position_offset + config.longest_sequence, size)
        layer: Callable[[], nn.Module]
        if mobile := config.mobile:
            self.norm = mobilebert.norm(mobile, size, mobile.fixed_epsilon)
            layer = partial(mobilebert.Layer, config, mobile)
        else:
            self.norm = nn.LayerNorm(size, eps=config.epsilon)
            layer = partial(Layer, config, stack, has_memory=has_memory)
        self.projection = nn.Linear(size, config.hidden_size) if config.has_projection else None
        self.layers = nn.ModuleList([layer() for _ in range(stack.layers)])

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
        context = () if memory is None else (memory, memory_bias)
        for index in self.schedule:
            x = self.layers[index](x, bias, *context)
        return x
