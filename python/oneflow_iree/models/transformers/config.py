"""What describes a model of text or of images, and how each family spells its config.json."""

from __future__ import annotations

import json
import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from oneflow_iree.models.repositories import HEAD_KEY, MASKED_LM
from oneflow_iree.support.errors import Diagnostic, Error

Head = Literal["none", "sequence", "token", "span", "vocabulary", "masked-lm", "image"]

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
_TORCH_EPSILON = 1e-5

_ENCODER_KEYS = ("num_hidden_layers", "num_attention_heads", "intermediate_size")
_IN_EVERY_FAMILY = ("hidden_size", "num_attention_heads", "num_hidden_layers")
"""transformers ignores BERT's other names in a family that has its own for them."""


@dataclass(frozen=True)
class Family:
    """What an architecture calls its settings, and what one that is left out means."""

    class_prefix: str
    heads: Mapping[str, Head]
    """By the rest of a class's name. Those of pretraining are "none" unless asked for."""
    defaults: Mapping[str, Any]
    """Of the settings that it has, under BERT's names for them."""
    spellings: Mapping[str, str] = field(default_factory=dict)
    constants: Mapping[str, Any] = field(default_factory=dict)
    """Settings that it does not read from the file."""
    only: Mapping[str, Any] = field(default_factory=dict)
    """Options that change the results, and the one value of each that is implemented."""
    classifier_activation: str = "tanh"
    masked_lm_activation: str | None = None
    """Unless it is that of the layers."""


_HEADS: dict[str, Head] = {
    "Model": "none",
    "ForSequenceClassification": "sequence",
    "ForQuestionAnswering": "span",
}
_ENCODER_HEADS: dict[str, Head] = _HEADS | {
    "ForTokenClassification": "token",
    "ForMaskedLM": "none",
}
_BERT_HEADS: dict[str, Head] = _ENCODER_HEADS | {"ForPreTraining": "none"}
_PLAIN = {
    "is_decoder": False,
    "pruned_heads": {},
    "quantization_config": None,
    "auto_map": {},
    "per_layer_config": {},
}
_PLAIN_ENCODER = _PLAIN | {
    "position_embedding_type": "absolute",
    "add_cross_attention": False,
    "is_causal": False,
}
_BERT = {
    "vocab_size": 30522,
    "hidden_size": 768,
    "num_hidden_layers": 12,
    "num_attention_heads": 12,
    "intermediate_size": 3072,
    "hidden_act": "gelu",
    "max_position_embeddings": 512,
    "type_vocab_size": 2,
    "layer_norm_eps": 1e-12,
    "num_labels": 2,
    "pad_token_id": 0,
    # [CLS] and [SEP] in Google's vocabularies. Only sample inputs use them.
    "bos_token_id": 101,
    "eos_token_id": 102,
    "tie_word_embeddings": True,
}
_ROBERTA = _BERT | {"vocab_size": 50265, "pad_token_id": 1, "bos_token_id": 0, "eos_token_id": 2}


def _sizes(hidden: int, heads: int) -> dict[str, int]:
    return {"hidden_size": hidden, "num_attention_heads": heads, "intermediate_size": 4 * hidden}


FAMILIES = {
    "albert": Family(
        "Albert",
        _BERT_HEADS,
        _BERT
        | _sizes(4096, 64)
        | {"vocab_size": 30000, "embedding_size": 128, "hidden_act": "gelu_new"}
        | {"num_hidden_groups": 1, "inner_group_num": 1, "bos_token_id": 2, "eos_token_id": 3},
        only=_PLAIN_ENCODER,
    ),
    "bart": Family(
        "Bart",
        _HEADS | {"ForConditionalGeneration": "vocabulary"},
        _ROBERTA
        | _sizes(1024, 16)
        | {"decoder_layers": 12, "decoder_attention_heads": 16, "decoder_ffn_dim": 4096}
        | {"max_position_embeddings": 1024, "decoder_start_token_id": 2, "num_labels": 3},
        spellings={
            "hidden_size": "d_model",
            "num_hidden_layers": "encoder_layers",
            "num_attention_heads": "encoder_attention_heads",
            "intermediate_size": "encoder_ffn_dim",
            "hidden_act": "activation_function",
        },
        constants={"type_vocab_size": 0, "layer_norm_eps": 1e-5},
        only=_PLAIN
        | {"is_encoder_decoder": True, "is_causal": None, "tie_word_embeddings": True}
        | {"normalize_before": False, "add_final_layer_norm": False, "normalize_embedding": True}
        | {"static_position_embeddings": False, "extra_pos_embeddings": 2},
    ),
    "bert": Family("Bert", _BERT_HEADS, _BERT, only=_PLAIN_ENCODER),
    "distilbert": Family(
        "DistilBert",
        _ENCODER_HEADS,
        _BERT | {"num_hidden_layers": 6},
        spellings={
            "hidden_size": "dim",
            "num_hidden_layers": "n_layers",
            "num_attention_heads": "n_heads",
            "intermediate_size": "hidden_dim",
            "hidden_act": "activation",
        },
        constants={"type_vocab_size": 0, "layer_norm_eps": 1e-12},
        only=_PLAIN_ENCODER,
        classifier_activation="relu",
    ),
    "electra": Family(
        "Electra",
        _BERT_HEADS,
        _BERT | _sizes(256, 4) | {"embedding_size": 128},
        only=_PLAIN_ENCODER,
        classifier_activation="gelu",
        masked_lm_activation="gelu",
    ),
    "mobilebert": Family(
        "MobileBert",
        _BERT_HEADS,
        _BERT
        | _sizes(512, 4)
        | {"num_hidden_layers": 24, "intermediate_size": 512, "hidden_act": "relu"}
        | {"embedding_size": 128, "trigram_input": True, "normalization_type": "no_norm"}
        | {"use_bottleneck": True, "intra_bottleneck_size": 128, "num_feedforward_networks": 4}
        | {"use_bottleneck_attention": False, "key_query_shared_bottleneck": True}
        | {"classifier_activation": True},
        only=_PLAIN_ENCODER,
    ),
    "roberta": Family(
        "Roberta", _ENCODER_HEADS, _ROBERTA, only=_PLAIN_ENCODER, masked_lm_activation="gelu"
    ),
    "vit": Family(
        "ViT",
        {"Model": "none", "ForImageClassification": "image"},
        _sizes(768, 12)
        | {"num_hidden_layers": 12, "hidden_act": "gelu", "layer_norm_eps": 1e-12, "num_labels": 2}
        | {"image_size": 224, "patch_size": 16, "num_channels": 3, "qkv_bias": True},
        only=_PLAIN_ENCODER,
    ),
}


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
    settings = _Settings.of(values)
    asked = values.get(HEAD_KEY) if head is None else head
    kind = settings.architecture() if asked is None else settings.architecture_with(asked)
    return (_vision_config if settings.has("patch_size") else _text_config)(settings, *kind)


def _text_config(settings: _Settings, architecture: str, head: Head) -> Config:
    values, model_type = settings.values, settings.values["model_type"]
    is_bart, is_roberta = model_type == "bart", model_type == "roberta"
    hidden_size = settings.count("hidden_size")
    word_size = settings.count("embedding_size") if settings.has("embedding_size") else hidden_size
    mobile = _mobile_config(settings, head) if model_type == "mobilebert" else None
    embedding_size = hidden_size if mobile else word_size
    activation = settings.activation()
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
        longest_sequence=settings.count("max_position_embeddings", reserved + 1) - reserved,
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


def _mobile_config(settings: _Settings, head: Head) -> MobileConfig:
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
    most_feed_forwards = _MOST_LAYERS // settings.count("num_hidden_layers", most=_MOST_LAYERS)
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


def _vision_config(settings: _Settings, architecture: str, head: Head) -> VisionConfig:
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
        activation=settings.activation(),
        encoder=encoder,
        image_shape=(settings.count("num_channels"), *image),
        patch_size=patch,
        has_qkv_bias=settings.flag("qkv_bias"),
    )


def _stack(
    settings: _Settings, hidden_size: int, layers_key: str, heads_key: str, inner_key: str
) -> StackConfig:
    layers, heads = settings.count(layers_key, most=_MOST_LAYERS), settings.count(heads_key)
    if hidden_size % heads:
        raise settings.refusal(heads_key, f"a divisor of the hidden size, {hidden_size}")
    return StackConfig(layers, heads, settings.count(inner_key), tuple(range(layers)))


def _in_groups(stack: StackConfig, settings: _Settings) -> StackConfig:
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


@dataclass(frozen=True)
class _Settings:
    """Reads single values, and refuses a wrong one by its key.

    Names are BERT's, whatever the family calls them.
    """

    values: Mapping[str, Any]
    family: Family

    @classmethod
    def of(cls, values: Mapping[str, Any]) -> _Settings:
        model_type = values.get("model_type")
        if not isinstance(model_type, str) or model_type not in FAMILIES:
            classes = values.get("architectures")
            raise Error(
                f"unknown architecture: the config has model_type {_shown(model_type)}"
                f"{f' and architectures {_shown(classes)}' if classes else ''}, "
                f"and the known types are {', '.join(FAMILIES)}"
            )
        family = FAMILIES[model_type]
        unimplemented = [
            Diagnostic(f"the config's {key}: {_shown(values[key])} is not implemented")
            for key, implemented in family.only.items()
            if values.get(key) not in (None, implemented)
        ]
        if unimplemented:
            raise Error(unimplemented)
        return cls(values, family)

    def architecture(self) -> tuple[str, Head]:
        """The name of the class in transformers, and its head."""
        known = {self.family.class_prefix + rest: x for rest, x in self.family.heads.items()}
        names = self.values.get("architectures") or [f"{self.family.class_prefix}Model"]
        for name, head in known.items():
            if names == [name]:
                return name, head
        raise Error(f"unknown architecture {_shown(names)}: the known ones are {', '.join(known)}")

    def architecture_with(self, head: object) -> tuple[str, Head]:
        if head != MASKED_LM:
            raise Error(f"unknown head {_shown(head)}: the only one to ask for is {MASKED_LM}")
        prefix, heads = self.family.class_prefix, self.family.heads
        if "ForMaskedLM" in heads:
            return f"{prefix}ForMaskedLM", "masked-lm"
        if "ForConditionalGeneration" in heads:  # It is what fills BART's masks.
            return f"{prefix}ForConditionalGeneration", "vocabulary"
        raise Error(f"{prefix} has no {MASKED_LM} head")

    def labels(self) -> int:
        names = self.values.get("id2label")
        return len(names) if names and isinstance(names, dict) else self.count("num_labels")

    def activation(self) -> str:
        return _ACTIVATIONS[self.choice("hidden_act", _ACTIVATIONS)]

    def has(self, name: str) -> bool:
        return name in self.family.defaults

    def key(self, name: str) -> str:
        own = self.family.spellings.get(name, name)
        if name not in _IN_EVERY_FAMILY or name not in self.values:
            return own
        if own != name and self.values.get(own, self.values[name]) != self.values[name]:
            raise Error(
                f"the config's {own} is {_shown(self.values[own])} but its {name} is "
                f"{_shown(self.values[name])}, and they name one setting; remove the wrong one"
            )
        return own if own in self.values else name

    def get(self, name: str) -> Any:
        if name in self.family.constants:
            return self.family.constants[name]
        return self.values.get(self.key(name), self.family.defaults.get(name))

    def count(self, name: str, least: int = 1, most: int = 2**31 - 1) -> int:
        value = self.get(name)
        if type(value) is not int or value < least:
            raise self.refusal(name, f"a whole number from {least} up")
        if value > most:
            raise self.refusal(name, f"at most {most:,}")
        return value

    def pair(self, name: str) -> tuple[int, int]:
        """A height and a width, which one number may stand for."""
        value = self.get(name)
        sizes = value if isinstance(value, list | tuple) else (value, value)
        if len(sizes) != 2 or not all(type(x) is int and 0 < x < 2**31 for x in sizes):
            raise self.refusal(name, "a whole number from 1 up, or two of them")
        return sizes[0], sizes[1]

    def flag(self, name: str) -> bool:
        value = self.get(name)
        if not isinstance(value, bool):
            raise self.refusal(name, "true or false")
        return value

    def require_derived(self, name: str, value: int) -> None:
        """A file may repeat a size that follows from others, and transformers then obeys it."""
        if self.values.get(name, value) != value:
            raise self.refusal(name, f"{value}, as its other sizes imply")

    def token(self, name: str, *, is_needed: bool) -> int | None:
        value, limit = self.get(name), self.count("vocab_size")
        if type(value) is int and 0 <= value < limit:
            return value
        if is_needed:
            raise self.refusal(name, f"a token id below {limit}")
        return None

    def epsilon(self, name: str) -> float:
        value = self.get(name)
        if type(value) not in (int, float) or not 0 <= value < math.inf:
            raise self.refusal(name, "a number from 0 up")
        return float(value)

    def choice(self, name: str, choices: Collection[str]) -> str:
        value = self.get(name)
        if not isinstance(value, str) or value not in choices:
            raise self.refusal(name, f"one of {', '.join(choices)}")
        return value

    def refusal(self, name: str, wanted: str) -> Error:
        return Error(f"the config's {self.key(name)} is {_shown(self.get(name))}, not {wanted}")


def _shown(value: Any) -> str:
    return json.dumps(value, default=repr)
