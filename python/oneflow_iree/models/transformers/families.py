"""How each family of transformers spells its config.json, and what it means to leave a key out."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from oneflow_iree.models.repositories import MASKED_LM
from oneflow_iree.models.settings import Settings, shown
from oneflow_iree.support.errors import Error

Head = Literal["none", "sequence", "token", "span", "vocabulary", "masked-lm", "image"]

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


class FamilySettings(Settings):
    """Names are BERT's, whatever the family calls them."""

    def __init__(self, values: Mapping[str, Any]) -> None:
        super().__init__(values)
        model_type = values.get("model_type")
        if not isinstance(model_type, str) or model_type not in FAMILIES:
            classes = values.get("architectures")
            raise Error(
                f"unknown architecture: the config has model_type {shown(model_type)}"
                f"{f' and architectures {shown(classes)}' if classes else ''}, "
                f"and the known types are {', '.join(FAMILIES)}"
            )
        self.family = FAMILIES[model_type]
        self.only(self.family.only)

    def architecture(self) -> tuple[str, Head]:
        """The name of the class in transformers, and its head."""
        known = {self.family.class_prefix + rest: x for rest, x in self.family.heads.items()}
        names = self.values.get("architectures") or [f"{self.family.class_prefix}Model"]
        for name, head in known.items():
            if names == [name]:
                return name, head
        raise Error(f"unknown architecture {shown(names)}: the known ones are {', '.join(known)}")

    def architecture_with(self, head: object) -> tuple[str, Head]:
        if head != MASKED_LM:
            raise Error(f"unknown head {shown(head)}: the only one to ask for is {MASKED_LM}")
        prefix, heads = self.family.class_prefix, self.family.heads
        if "ForMaskedLM" in heads:
            return f"{prefix}ForMaskedLM", "masked-lm"
        if "ForConditionalGeneration" in heads:  # It is what fills BART's masks.
            return f"{prefix}ForConditionalGeneration", "vocabulary"
        raise Error(f"{prefix} has no {MASKED_LM} head")

    def labels(self) -> int:
        names = self.values.get("id2label")
        return len(names) if names and isinstance(names, dict) else self.count("num_labels")

    def has(self, name: str) -> bool:
        return name in self.family.defaults

    def key(self, name: str) -> str:
        own = self.family.spellings.get(name, name)
        if name not in _IN_EVERY_FAMILY or name not in self.values:
            return own
        if own != name and self.values.get(own, self.values[name]) != self.values[name]:
            raise Error(
                f"the config's {own} is {shown(self.values[own])} but its {name} is "
                f"{shown(self.values[name])}, and they name one setting; remove the wrong one"
            )
        return own if own in self.values else name

    def get(self, key: str, default: Any = None) -> Any:
        if key in self.family.constants:
            return self.family.constants[key]
        return self.values.get(self.key(key), self.family.defaults.get(key, default))

    def pair(self, name: str) -> tuple[int, int]:
        """A height and a width, which one number may stand for."""
        value = self.get(name)
        sizes = value if isinstance(value, list | tuple) else (value, value)
        if len(sizes) != 2 or not all(type(x) is int and 0 < x < 2**31 for x in sizes):
            raise self.refusal(name, "a whole number from 1 up, or two of them")
        return sizes[0], sizes[1]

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
