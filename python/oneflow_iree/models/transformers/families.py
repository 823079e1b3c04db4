"""How each architecture spells its config.json, and what a setting that is left out means."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

Head = Literal["none", "sequence", "token", "span", "vocabulary"]


@dataclass(frozen=True)
class Family:
    class_prefix: str
    heads: Mapping[str, Head]
    """By the rest of a class's name. Those of pretraining are left out, and so are "none"."""
    defaults: Mapping[str, Any]
    """Of the settings that it has, under BERT's names for them."""
    spellings: Mapping[str, str] = field(default_factory=dict)
    constants: Mapping[str, Any] = field(default_factory=dict)
    """Settings that it does not read from the file."""
    only: Mapping[str, Any] = field(default_factory=dict)
    """Options that change the results, and the one value of each that is implemented."""
    classifier_activation: str = "tanh"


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
    ),
    "roberta": Family("Roberta", _ENCODER_HEADS, _ROBERTA, only=_PLAIN_ENCODER),
}
