"""What each architecture's checkpoints call the weights of our one module."""

from __future__ import annotations

import re

from oneflow_iree.models.transformers.config import Config

_ATTENTION_PARTS = ("query", "key", "value", "output", "norm")
_FEED_FORWARD_PARTS = ("inner", "output", "norm")


def _block(ours: str, parts: tuple[str, ...], prefix: str, theirs: str) -> dict[str, str]:
    return {f"{ours}.{a}": prefix + b for a, b in zip(parts, theirs.split(), strict=True)}


def _layer(prefix: str, attention: str, feed_forward: str) -> dict[str, str]:
    return _block("layers.attention", _ATTENTION_PARTS, prefix, attention) | _block(
        "layers.feed_forward", _FEED_FORWARD_PARTS, prefix, feed_forward
    )


_EMBEDDINGS = {
    "words": "embeddings.word_embeddings",
    "types": "embeddings.token_type_embeddings",
    "positions": "embeddings.position_embeddings",
    "norm": "embeddings.LayerNorm",
}
_BERT = _EMBEDDINGS | _layer(
    "encoder.layer.{layer}.",
    "attention.self.query attention.self.key attention.self.value attention.output.dense "
    "attention.output.LayerNorm",
    "intermediate.dense output.dense output.LayerNorm",
)
_TWO_LAYER_HEAD = {"pooler": "classifier.dense", "classifier": "classifier.out_proj"}
_BART_LAYER = "{stack}.layers.{layer}."
_BART_ATTENTION = "{0}.q_proj {0}.k_proj {0}.v_proj {0}.out_proj {0}_layer_norm"

_MODULE_NAMES = {
    "albert": _EMBEDDINGS
    | _layer(
        "encoder.albert_layer_groups.{group}.albert_layers.{layer}.",
        "attention.query attention.key attention.value attention.dense attention.LayerNorm",
        "ffn ffn_output full_layer_layer_norm",
    )
    | {"projection": "encoder.embedding_hidden_mapping_in"}
    | {"pooler": "pooler", "classifier": "classifier"},
    "bart": _layer(_BART_LAYER, _BART_ATTENTION.format("self_attn"), "fc1 fc2 final_layer_norm")
    | _block(
        "layers.cross_attention",
        _ATTENTION_PARTS,
        _BART_LAYER,
        _BART_ATTENTION.format("encoder_attn"),
    )
    | {"words": "shared", "positions": "{stack}.embed_positions"}
    | {"norm": "{stack}.layernorm_embedding"}
    | {"pooler": "classification_head.dense", "classifier": "classification_head.out_proj"},
    "bert": _BERT | {"pooler": "pooler.dense", "classifier": "classifier"},
    "distilbert": _EMBEDDINGS
    | _layer(
        "transformer.layer.{layer}.",
        "attention.q_lin attention.k_lin attention.v_lin attention.out_lin sa_layer_norm",
        "ffn.lin1 ffn.lin2 output_layer_norm",
    )
    | {"pooler": "pre_classifier", "classifier": "classifier"},
    "electra": _BERT | _TWO_LAYER_HEAD | {"projection": "embeddings_project"},
    "roberta": _BERT | _TWO_LAYER_HEAD,
}
_CLASSIFIER_NAMES = {"token": "classifier", "span": "qa_outputs"}
_OUR_NAME = re.compile(
    r"(?:(?P<stack>encoder|decoder)\.)?(?P<module>\w+)(?:\.(?P<layer>\d+)(?P<part>.+))?\.(?P<leaf>\w+)"
)
VOCABULARY_BIAS = "final_logits_bias"


def checkpoint_name(ours: str, config: Config) -> str:
    """The name without the prefix, such as `bert.`, that a model with a head gives its body."""
    match = _OUR_NAME.fullmatch(ours)
    if match is None:
        return VOCABULARY_BIAS
    module = match["module"] + (match["part"] or "")
    template = _MODULE_NAMES[config.model_type][module]
    if module == "classifier":
        template = _CLASSIFIER_NAMES.get(config.head, template)
    layer = int(match["layer"] or 0)
    group, layer = divmod(layer, config.encoder.group_size) if "{group}" in template else (0, layer)
    return f"{template.format(stack=match['stack'], group=group, layer=layer)}.{match['leaf']}"
