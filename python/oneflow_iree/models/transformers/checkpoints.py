"""A module's weights: their shapes, and their names in a checkpoint of the transformers library."""

from __future__ import annotations

import re

import numpy as np

from oneflow_iree.ir.types import FLOAT32, Array, TensorType
from oneflow_iree.models.transformers.config import Config, MobileConfig, StackConfig, VisionConfig
from oneflow_iree.models.weights import Weights, fitted
from oneflow_iree.support.errors import Error

_BODY = re.compile(r"(embeddings|embeddings_project|encoder|decoder|transformer|layers)\.")
_UNUSED = re.compile(
    r".*\.(position_ids|token_type_ids|version|mask_token)"
    r"|.*\.(embedding_transformation|bottleneck\.attention)\..*"
)
"""What transformers saves even where the config makes no use of it."""
_BART_WORDS = (
    "shared.weight",
    "encoder.embed_tokens.weight",
    "decoder.embed_tokens.weight",
    "lm_head.weight",
)


Shapes = dict[str, tuple[int, ...]]


def module_weights(config: Config | VisionConfig, checkpoint: Weights) -> dict[str, Array]:
    """Heads that the module lacks are dropped. A spare weight in the body means another model."""
    types = {ours: TensorType(shape, FLOAT32) for ours, shape in weight_shapes(config).items()}
    if checkpoint.keys() == types.keys():  # The module's own state dict.
        return fitted(checkpoint, types)
    names = {ours: checkpoint_name(ours, config) for ours in types}
    wanted = {names[ours]: each for ours, each in types.items()}
    given = _in_todays_names(checkpoint, config.model_type)
    if isinstance(config, Config):
        _gather_tied(given, config)
    relevant = {
        name: value
        for name, value in given.items()
        if name in wanted or (_BODY.match(name) and not _UNUSED.fullmatch(name))
    }
    values = fitted(relevant, wanted)
    return {ours: values[theirs] for ours, theirs in names.items()}


def _in_todays_names(checkpoint: Weights, model_type: str) -> dict[str, Array]:
    body = "model" if model_type == "bart" else model_type
    renamed: dict[str, Array] = {}
    for key, value in checkpoint.items():
        name = re.sub(r"\.gamma$", ".weight", re.sub(r"\.beta$", ".bias", key))
        name = name.removeprefix(f"{body}.")
        if model_type == "vit" and (match := _VIT_IN_MEMORY.fullmatch(name)):
            layer, part, leaf = match.groups()
            name = f"encoder.layer.{layer}.{_VIT_ON_DISK.get(part, part)}.{leaf}"
        if name in renamed and not np.array_equal(renamed[name], value):
            raise Error(f"the checkpoint has two different values for {name}; one is '{key}'")
        renamed[name] = value
    return renamed


def _gather_tied(weights: dict[str, Array], config: Config) -> None:
    if config.decoder:
        _tie(weights, _BART_WORDS if config.head == "vocabulary" else _BART_WORDS[:-1])
        # transformers does not train it, and takes it for zeros where it was not saved.
        weights.setdefault(_VOCABULARY_BIAS, np.broadcast_to(np.float32(0), (1, config.vocab_size)))
    elif config.head == "masked-lm":
        decoder = _MODULE_NAMES[config.model_type]["masked_lm"]
        if not config.has_untied_words:
            _tie(weights, (checkpoint_name("words.weight", config), f"{decoder}.weight"))
        # Most checkpoints keep the decoder's bias beside it. With both, transformers uses its own.
        if (beside := f"{decoder.removesuffix('.decoder')}.bias") in weights:
            weights.setdefault(f"{decoder}.bias", weights[beside])


def _tie(weights: dict[str, Array], names: tuple[str, ...]) -> None:
    """A checkpoint may keep a tied weight under any of its names. Move it to the first."""
    copies = [(name, weights.pop(name)) for name in names if name in weights]
    for name, value in copies[1:]:
        if not np.array_equal(value, copies[0][1], equal_nan=True):
            raise Error(f"the weights {copies[0][0]} and {name} must be tied, but they differ")
    if copies:
        weights[names[0]] = copies[0][1]


_ATTENTION_PARTS = ("query", "key", "value", "output", "norm")
_FEED_FORWARD_PARTS = ("inner", "output", "norm")


def _block(ours: str, parts: tuple[str, ...], prefix: str, theirs: str) -> dict[str, str]:
    return {f"{ours}.{a}": prefix + b for a, b in zip(parts, theirs.split(), strict=True)}


def _layer(prefix: str, attention: str, feed_forward: str) -> dict[str, str]:
    return _block("layers.attention", _ATTENTION_PARTS, prefix, attention) | _block(
        "layers.feed_forward", _FEED_FORWARD_PARTS, prefix, feed_forward
    )


def _masked_lm(prefix: str, dense: str, norm: str, decoder: str) -> dict[str, str]:
    names = _block("masked_lm", ("dense", "norm", "words"), prefix, f"{dense} {norm} {decoder}")
    return names | {"masked_lm": prefix + decoder}


def _linear_and_norm(ours: str, theirs: str) -> dict[str, str]:
    return _block(
        f"layers.{ours}", ("linear", "norm"), f"{_BERT_LAYER}{theirs}.", "dense LayerNorm"
    )


_BERT_LAYER = "encoder.layer.{layer}."
_EMBEDDINGS = {
    "words": "embeddings.word_embeddings",
    "types": "embeddings.token_type_embeddings",
    "positions": "embeddings.position_embeddings",
    "norm": "embeddings.LayerNorm",
}
_BERT = _EMBEDDINGS | _layer(
    _BERT_LAYER,
    "attention.self.query attention.self.key attention.self.value attention.output.dense "
    "attention.output.LayerNorm",
    "intermediate.dense output.dense output.LayerNorm",
)
_BERT_HEADS = {"pooler": "pooler.dense", "classifier": "classifier"} | _masked_lm(
    "cls.predictions.", "transform.dense", "transform.LayerNorm", "decoder"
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
    | {"pooler": "pooler", "classifier": "classifier"}
    | _masked_lm("predictions.", "dense", "LayerNorm", "decoder"),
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
    "bert": _BERT | _BERT_HEADS,
    "distilbert": _EMBEDDINGS
    | _layer(
        "transformer.layer.{layer}.",
        "attention.q_lin attention.k_lin attention.v_lin attention.out_lin sa_layer_norm",
        "ffn.lin1 ffn.lin2 output_layer_norm",
    )
    | {"pooler": "pre_classifier", "classifier": "classifier"}
    | _masked_lm("vocab_", "transform", "layer_norm", "projector"),
    "electra": _BERT
    | _TWO_LAYER_HEAD
    | {"projection": "embeddings_project"}
    | _masked_lm("generator_", "predictions.dense", "predictions.LayerNorm", "lm_head"),
    "mobilebert": _BERT
    | _BERT_HEADS
    | {"word_projection": "embeddings.embedding_transformation"}
    | {"masked_lm.word_extension": "cls.predictions.dense"}
    | _linear_and_norm("bottleneck", "bottleneck.input")
    | _linear_and_norm("query_bottleneck", "bottleneck.attention")
    | _linear_and_norm("expansion", "output.bottleneck")
    | _block(
        "layers.early_feed_forwards",
        _FEED_FORWARD_PARTS,
        _BERT_LAYER + "ffn.{index}.",
        "intermediate.dense output.dense output.LayerNorm",
    ),
    "roberta": _BERT | _TWO_LAYER_HEAD | _masked_lm("lm_head.", "dense", "layer_norm", "decoder"),
    "vit": _layer(
        _BERT_LAYER,
        "attention.attention.query attention.attention.key attention.attention.value "
        "attention.output.dense layernorm_before",
        "intermediate.dense output.dense layernorm_after",
    )
    | {"patches": "embeddings.patch_embeddings.projection"}
    | {"norm": "layernorm", "classifier": "classifier"},
}
# transformers 5 renames ViT's layers as it loads them, and by default back as it saves them.
_VIT_IN_MEMORY = re.compile(r"layers\.(\d+)\.(.+)\.(\w+)")
_VIT_ON_DISK = {
    "attention.q_proj": "attention.attention.query",
    "attention.k_proj": "attention.attention.key",
    "attention.v_proj": "attention.attention.value",
    "attention.o_proj": "attention.output.dense",
    "mlp.fc1": "intermediate.dense",
    "mlp.fc2": "output.dense",
}
_CLASSIFIER_NAMES = {"token": "classifier", "span": "qa_outputs"}
_VOCABULARY_BIAS = "final_logits_bias"
_BARE_WEIGHTS = {
    "vocabulary_bias": _VOCABULARY_BIAS,
    "class_token": "embeddings.cls_token",
    "encoder.positions": "embeddings.position_embeddings",
}


def checkpoint_name(ours: str, config: Config | VisionConfig) -> str:
    """The name without the prefix, such as `bert.`, that a model with a head gives its body."""
    if ours in _BARE_WEIGHTS:
        return _BARE_WEIGHTS[ours]
    *path, leaf = ours.split(".")
    stack = path.pop(0) if path[0] in ("encoder", "decoder") else None
    layer, index, *_ = *(int(x) for x in path if x.isdigit()), 0, 0
    module = ".".join(x for x in path if not x.isdigit())
    template = _MODULE_NAMES[config.model_type][module]
    if module == "classifier":
        template = _CLASSIFIER_NAMES.get(config.head, template)
    group, layer = divmod(layer, config.encoder.group_size) if "{group}" in template else (0, layer)
    return f"{template.format(stack=stack, group=group, layer=layer, index=index)}.{leaf}"


def weight_shapes(config: Config | VisionConfig) -> Shapes:
    """Those of the module's state dict, known before any memory is taken for them."""
    if isinstance(config, VisionConfig):
        return _vision_shapes(config)
    size = config.hidden_size
    shapes: Shapes = {"words.weight": (config.vocab_size, config.word_size)}
    if config.mobile and config.mobile.has_word_projection:
        words = 3 if config.mobile.has_trigrams else 1
        shapes |= _layer_shapes("word_projection", size, words * config.word_size)
    if config.token_types:
        shapes["types.weight"] = (config.token_types, config.embedding_size)
    shapes |= _stack_shapes("encoder", config, config.encoder, ("attention",))
    if config.decoder:
        shapes |= _stack_shapes("decoder", config, config.decoder, ("attention", "cross_attention"))
    if config.has_pooler:
        shapes |= _layer_shapes("pooler", size, size)
    if config.head == "vocabulary":
        shapes["vocabulary_bias"] = (1, config.vocab_size)
    elif config.head == "masked-lm":
        shapes |= _masked_lm_shapes(config)
    elif config.head != "none":
        shapes |= _layer_shapes("classifier", 2 if config.head == "span" else config.labels, size)
    return shapes


def _vision_shapes(config: VisionConfig) -> Shapes:
    size = config.hidden_size
    shapes: Shapes = {"class_token": (1, 1, size), "encoder.positions": (1, config.tokens, size)}
    shapes |= _layer_shapes("patches", size, config.image_shape[0], *config.patch_size)
    for layer in (f"encoder.layers.{index}" for index in range(config.encoder.layers)):
        shapes |= _attention_shapes(f"{layer}.attention", size, size)
        for part in () if config.has_qkv_bias else ("query", "key", "value"):
            del shapes[f"{layer}.attention.{part}.bias"]
        shapes |= _feed_forward_shapes(f"{layer}.feed_forward", size, config.encoder.inner_size)
    shapes |= _layer_shapes("encoder.norm", size)
    if config.head == "image":
        shapes |= _layer_shapes("classifier", config.labels, size)
    return shapes


def _masked_lm_shapes(config: Config) -> Shapes:
    size, vocabulary = config.embedding_size, config.vocab_size
    shapes: Shapes = {"masked_lm.bias": (vocabulary,)}
    shapes |= _layer_shapes("masked_lm.dense", size, config.hidden_size)
    shapes |= _layer_shapes("masked_lm.norm", size)
    if config.has_untied_words:
        shapes["masked_lm.words.weight"] = (vocabulary, config.word_size)
    if size > config.word_size:
        shapes["masked_lm.word_extension.weight"] = (size - config.word_size, vocabulary)
    return shapes


def _stack_shapes(
    name: str, config: Config, stack: StackConfig, attentions: tuple[str, ...]
) -> Shapes:
    size, positions = config.hidden_size, config.position_offset + config.longest_sequence
    shapes: Shapes = {f"{name}.positions.weight": (positions, config.embedding_size)}
    shapes |= _layer_shapes(f"{name}.norm", config.embedding_size)
    if config.has_projection:
        shapes |= _layer_shapes(f"{name}.projection", size, config.embedding_size)
    for layer in (f"{name}.layers.{index}" for index in range(stack.layers)):
        if config.mobile:
            shapes |= _mobile_layer_shapes(layer, config, config.mobile)
            continue
        for attention in attentions:
            shapes |= _attention_shapes(f"{layer}.{attention}", size, size)
        shapes |= _feed_forward_shapes(f"{layer}.feed_forward", size, stack.inner_size)
    return shapes


def _mobile_layer_shapes(layer: str, config: Config, mobile: MobileConfig) -> Shapes:
    wide, narrow = config.hidden_size, mobile.size
    value_size = narrow if mobile.queries_from == "bottleneck" else wide
    shapes = _attention_shapes(f"{layer}.attention", narrow, value_size)
    early = (f"early_feed_forwards.{index}" for index in range(mobile.feed_forwards - 1))
    for name in (*early, "feed_forward"):
        shapes |= _feed_forward_shapes(f"{layer}.{name}", narrow, config.encoder.inner_size)
    resizers = {"bottleneck": (narrow, wide), "expansion": (wide, narrow)}
    if mobile.queries_from == "query_bottleneck":
        resizers["query_bottleneck"] = narrow, wide
    for name, shape in resizers.items() if mobile.has_bottleneck else ():
        shapes |= _layer_shapes(f"{layer}.{name}.linear", *shape)
        shapes |= _layer_shapes(f"{layer}.{name}.norm", shape[0])
    return shapes


def _attention_shapes(name: str, size: int, value_size: int) -> Shapes:
    shapes: Shapes = {}
    for part in ("query", "key", "value", "output"):
        shapes |= _layer_shapes(f"{name}.{part}", size, value_size if part == "value" else size)
    return shapes | _layer_shapes(f"{name}.norm", size)


def _feed_forward_shapes(name: str, size: int, inner_size: int) -> Shapes:
    shapes = _layer_shapes(f"{name}.inner", inner_size, size)
    shapes |= _layer_shapes(f"{name}.output", size, inner_size)
    return shapes | _layer_shapes(f"{name}.norm", size)


def _layer_shapes(name: str, *shape: int) -> Shapes:
    """Of a linear layer, a convolution or a norm."""
    return {f"{name}.weight": shape, f"{name}.bias": shape[:1]}
