"""One description for all the architectures, made from a config.json."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from oneflow_iree.models.transformers.families import Head
from oneflow_iree.models.transformers.settings import Settings
from oneflow_iree.support.errors import Error

_ACTIVATIONS = {
    "gelu": "gelu",
    "gelu_python": "gelu",
    "gelu_new": "tanh_gelu",
    "gelu_fast": "tanh_gelu",
    "gelu_pytorch_tanh": "tanh_gelu",
    "relu": "relu",
    "silu": "silu",
    "swish": "silu",
}
_BART_POSITION_OFFSET = 2
_MOST_LAYERS = 1000


@dataclass(frozen=True)
class StackConfig:
    """An encoder or a decoder."""

    layers: int
    heads: int
    inner_size: int
    schedule: tuple[int, ...]
    """The layers in the order in which they run. ALBERT's run more than once."""
    group_size: int = 1


@dataclass(frozen=True)
class Config:
    model_type: str
    architecture: str
    head: Head
    labels: int
    vocab_size: int
    token_types: int
    embedding_size: int
    embedding_scale: float
    hidden_size: int
    has_projection: bool
    longest_sequence: int
    position_offset: int
    epsilon: float
    activation: str
    classifier_activation: str
    encoder: StackConfig
    decoder: StackConfig | None
    pad_id: int
    first_id: int | None
    last_id: int | None
    decoder_start_id: int | None


def parse_config(values: Mapping[str, Any]) -> Config:
    settings = Settings.of(values)
    model_type, (architecture, head) = values["model_type"], settings.architecture()
    is_bart, is_roberta = model_type == "bart", model_type == "roberta"
    hidden_size = settings.count("hidden_size")
    embedding_size = (
        settings.count("embedding_size") if settings.has("embedding_size") else hidden_size
    )
    pad_id = settings.token("pad_token_id", is_needed=is_roberta) or 0
    # RoBERTa's offset comes out of its table, and BART's is added to it.
    reserved = pad_id + 1 if is_roberta else 0
    encoder = _stack(settings, "num_hidden_layers", "num_attention_heads", "intermediate_size")
    decoder_keys = ("decoder_layers", "decoder_attention_heads", "decoder_ffn_dim")
    labels = values.get("id2label")
    return Config(
        model_type=model_type,
        architecture=architecture,
        head=head,
        labels=len(labels) if labels and isinstance(labels, dict) else settings.count("num_labels"),
        vocab_size=settings.count("vocab_size"),
        token_types=settings.count("type_vocab_size", least=0),
        embedding_size=embedding_size,
        embedding_scale=math.sqrt(hidden_size) if is_bart and values.get("scale_embedding") else 1,
        hidden_size=hidden_size,
        has_projection=model_type == "albert" or embedding_size != hidden_size,
        longest_sequence=settings.count("max_position_embeddings", reserved + 1) - reserved,
        position_offset=_BART_POSITION_OFFSET if is_bart else reserved,
        epsilon=settings.epsilon("layer_norm_eps"),
        activation=_ACTIVATIONS[settings.choice("hidden_act", _ACTIVATIONS)],
        classifier_activation=settings.family.classifier_activation,
        encoder=_in_groups(encoder, settings) if model_type == "albert" else encoder,
        decoder=_stack(settings, *decoder_keys) if is_bart else None,
        pad_id=pad_id,
        first_id=settings.token("bos_token_id", is_needed=False),
        last_id=settings.token("eos_token_id", is_needed=is_bart and head == "sequence"),
        decoder_start_id=settings.token("decoder_start_token_id", is_needed=is_bart),
    )


def _stack(settings: Settings, layers_key: str, heads_key: str, inner_key: str) -> StackConfig:
    layers, heads = settings.count(layers_key, most=_MOST_LAYERS), settings.count(heads_key)
    if (hidden_size := settings.count("hidden_size")) % heads:
        raise settings.refusal(heads_key, f"a divisor of the hidden size, {hidden_size}")
    return StackConfig(layers, heads, settings.count(inner_key), tuple(range(layers)))


def _in_groups(stack: StackConfig, settings: Settings) -> StackConfig:
    """ALBERT: each step runs one group of layers, and neighbouring steps share theirs."""
    keys = ("num_hidden_groups", "inner_group_num")
    groups, size = (settings.count(key, most=_MOST_LAYERS) for key in keys)
    if (count := max(groups, stack.layers) * size) > _MOST_LAYERS:
        raise Error(
            f"the config asks for {count:,} layers, in groups of {size:,} (inner_group_num), "
            f"and the limit is {_MOST_LAYERS:,}"
        )
    # In floats, as in transformers: whole numbers would round some steps the other way.
    group_of_step = [int(step / (stack.layers / groups)) for step in range(stack.layers)]
    schedule = tuple(group * size + index for group in group_of_step for index in range(size))
    return replace(stack, layers=groups * size, schedule=schedule, group_size=size)
