"""What describes a model of text or of images, as read from its config.json."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal

from oneflow_iree.models.repositories import HEAD_KEY, MASKED_LM
from oneflow_iree.models.settings import MOST_LAYERS
from oneflow_iree.models.transformers.families import FamilySettings, Head
from oneflow_iree.support.errors import Error

_BART_POSITION_OFFSET = 2
_TORCH_EPSILON = 1e-5

_ENCODER_KEYS = ("num_hidden_layers", "num_attention_heads", "intermediate_size")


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
class MobileConfig:
    """What only MobileBERT has."""

    has_trigrams: bool
    has_word_projection: bool
    has_layer_norms: bool
    """Or else each norm only scales and shifts."""
    has_bottleneck: bool
    size: int
    """Of the states inside a layer."""
    queries_from: Literal["input", "bottleneck", "query_bottleneck"]
    """And keys. Values come from the layer's input, unless this is "bottleneck"."""
    feed_forwards: int
    fixed_epsilon: float = _TORCH_EPSILON
    """Of the norms to which transformers does not pass the config's."""


@dataclass(frozen=True)
class VisionConfig:
    model_type: str
    architecture: str
    head: Head
    labels: int
    hidden_size: int
    epsilon: float
    activation: str
    encoder: StackConfig
    image_shape: tuple[int, int, int]
    """Channels, height and width."""
    patch_size: tuple[int, int]
    has_qkv_bias: bool

    @property
    def tokens(self) -> int:
        """The class token, and one for each whole patch."""
        (_, height, width), (rows, columns) = self.image_shape, self.patch_size
        return 1 + (height // rows) * (width // columns)


@dataclass(frozen=True)
class Config:
    model_type: str
    architecture: str
    head: Head
    labels: int
    vocab_size: int
    token_types: int
    word_size: int
    embedding_size: int
    """Of the sum of a word, a type and a position. Only MobileBERT's words are narrower."""
    embedding_scale: float
    hidden_size: int
    has_projection: bool
    longest_sequence: int
    position_offset: int
    epsilon: float
    activation: str
    has_pooler: bool
    classifier_activation: str
    masked_lm_activation: str
    has_untied_words: bool
    """Whether the masked-LM head has a table of words of its own."""
    mobile: MobileConfig | None
    encoder: StackConfig
    decoder: StackConfig | None
    pad_id: int
    first_id: int | None
    last_id: int | None
    decoder_start_id: int | None


def parse_config(values: Mapping[str, Any], head: str | None = None) -> Config | VisionConfig:
    """With `head`, the model has that one in place of what its class has."""
    settings = FamilySettings(values)
    asked = values.get(HEAD_KEY) if head is None else head
    kind = settings.architecture() if asked is None else settings.architecture_with(asked)
    return (_vision_config if settings.has("patch_size") else _text_config)(settings, *kind)


def _text_config(settings: FamilySettings, architecture: str, head: Head) -> Config:
    values, model_type = settings.values, settings.values["model_type"]
    is_bart, is_roberta = model_type == "bart", model_type == "roberta"
    hidden_size = settings.count("hidden_size")
    word_size = settings.count("embedding_size") if settings.has("embedding_size") else hidden_size
    mobile = _mobile_config(settings, head) if model_type == "mobilebert" else None
    embedding_size = hidden_size if mobile else word_size
    activation = settings.activation("hidden_act")
    pad_id = settings.token("pad_token_id", is_needed=is_roberta) or 0
    # RoBERTa's offset comes out of its table, and BART's is added to it.
    reserved = pad_id + 1 if is_roberta else 0
    encoder = _stack(settings, mobile.size if mobile else hidden_size, *_ENCODER_KEYS)
    decoder_keys = ("decoder_layers", "decoder_attention_heads", "decoder_ffn_dim")
    return Config(
        model_type=model_type,
        architecture=architecture,
        head=head,
        labels=settings.labels(),
        vocab_size=settings.count("vocab_size"),
        token_types=settings.count("type_vocab_size", least=0),
        word_size=word_size,
        embedding_size=embedding_size,
        embedding_scale=math.sqrt(hidden_size) if is_bart and values.get("scale_embedding") else 1,
        hidden_size=hidden_size,
        has_projection=model_type == "albert" or embedding_size != hidden_size,
        longest_sequence=settings.count("max_position_embeddings", least=reserved + 1) - reserved,
        position_offset=_BART_POSITION_OFFSET if is_bart else reserved,
        epsilon=settings.epsilon("layer_norm_eps"),
        activation=activation,
        has_pooler=head == "sequence" and (not mobile or settings.flag("classifier_activation")),
        classifier_activation=settings.family.classifier_activation,
        masked_lm_activation=settings.family.masked_lm_activation or activation,
        has_untied_words=head == MASKED_LM and not settings.flag("tie_word_embeddings"),
        mobile=mobile,
        encoder=_in_groups(encoder, settings) if model_type == "albert" else encoder,
        decoder=_stack(settings, hidden_size, *decoder_keys) if is_bart else None,
        pad_id=pad_id,
        first_id=settings.token("bos_token_id", is_needed=False),
        last_id=settings.token("eos_token_id", is_needed=is_bart and head == "sequence"),
        decoder_start_id=settings.token("decoder_start_token_id", is_needed=is_bart),
    )


def _mobile_config(settings: FamilySettings, head: Head) -> MobileConfig:
    hidden_size, word_size = settings.count("hidden_size"), settings.count("embedding_size")
    has_bottleneck, has_trigrams = settings.flag("use_bottleneck"), settings.flag("trigram_input")
    size = settings.count("intra_bottleneck_size") if has_bottleneck else hidden_size
    settings.require_derived("true_hidden_size", size)
    if head == MASKED_LM and word_size > hidden_size:
        raise settings.refusal("embedding_size", f"at most the hidden size, {hidden_size}")
    queries_from: Literal["input", "bottleneck", "query_bottleneck"] = "input"
    if has_bottleneck and settings.flag("use_bottleneck_attention"):
        queries_from = "bottleneck"
    elif has_bottleneck and settings.flag("key_query_shared_bottleneck"):
        queries_from = "query_bottleneck"
    elif size != hidden_size:
        raise settings.refusal("key_query_shared_bottleneck", "true, as a narrow attention needs")
    most_feed_forwards = MOST_LAYERS // settings.count("num_hidden_layers", most=MOST_LAYERS)
    norm = settings.choice("normalization_type", ("no_norm", "layer_norm"))
    return MobileConfig(
        has_trigrams=has_trigrams,
        has_word_projection=has_trigrams or word_size != hidden_size,
        has_layer_norms=norm == "layer_norm",
        has_bottleneck=has_bottleneck,
        size=size,
        queries_from=queries_from,
        feed_forwards=settings.count("num_feedforward_networks", most=most_feed_forwards),
    )


def _vision_config(settings: FamilySettings, architecture: str, head: Head) -> VisionConfig:
    hidden_size = settings.count("hidden_size")
    encoder = _stack(settings, hidden_size, *_ENCODER_KEYS)
    settings.require_derived("head_dim", hidden_size // encoder.heads)
    image, patch = settings.pair("image_size"), settings.pair("patch_size")
    if patch[0] > image[0] or patch[1] > image[1]:
        raise settings.refusal("patch_size", f"within the image, {image[0]}x{image[1]}")
    return VisionConfig(
        model_type=settings.values["model_type"],
        architecture=architecture,
        head=head,
        labels=settings.labels(),
        hidden_size=hidden_size,
        epsilon=settings.epsilon("layer_norm_eps"),
        activation=settings.activation("hidden_act"),
        encoder=encoder,
        image_shape=(settings.count("num_channels"), *image),
        patch_size=patch,
        has_qkv_bias=settings.flag("qkv_bias"),
    )


def _stack(
    settings: FamilySettings, hidden_size: int, layers_key: str, heads_key: str, inner_key: str
) -> StackConfig:
    layers, heads = settings.count(layers_key, most=MOST_LAYERS), settings.count(heads_key)
    if hidden_size % heads:
        raise settings.refusal(heads_key, f"a divisor of the hidden size, {hidden_size}")
    return StackConfig(layers, heads, settings.count(inner_key), tuple(range(layers)))


def _in_groups(stack: StackConfig, settings: FamilySettings) -> StackConfig:
    """ALBERT: each step runs one group of layers, and neighbouring steps share theirs."""
    keys = ("num_hidden_groups", "inner_group_num")
    groups, size = (settings.count(key, most=MOST_LAYERS) for key in keys)
    if (count := max(groups, stack.layers) * size) > MOST_LAYERS:
        raise Error(
            f"the config asks for {count:,} layers, in groups of {size:,} (inner_group_num), "
            f"and the limit is {MOST_LAYERS:,}"
        )
    # In floats, as in transformers: whole numbers would round some steps the other way.
    group_of_step = [int(step / (stack.layers / groups)) for step in range(stack.layers)]
    schedule = tuple(group * size + index for group in group_of_step for index in range(size))
    return replace(stack, layers=groups * size, schedule=schedule, group_size=size)
