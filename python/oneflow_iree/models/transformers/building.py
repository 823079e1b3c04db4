"""Builds a transformer with random weights, or with a checkpoint of the transformers library."""

from __future__ import annotations

import math
import os
import re
from collections.abc import Mapping
from typing import Any

import numpy as np

from oneflow_iree.frontend import import_oneflow
from oneflow_iree.ir.types import FLOAT32, Array, TensorType
from oneflow_iree.models.repositories import Repository
from oneflow_iree.models.transformers.config import Config, StackConfig, parse_config
from oneflow_iree.models.weight_files import read_repository
from oneflow_iree.models.weights import Weights, fitted, load_weights
from oneflow_iree.support import progress
from oneflow_iree.support.errors import Error
from oneflow_iree.support.files import PathName
from oneflow_iree.support.process import physical_memory

_BYTES_TO_DRAW_A_WEIGHT = 16
"""The module's own, the one drawn, and the copies that loading makes."""

_BODY = re.compile(r"(embeddings|embeddings_project|encoder|decoder|transformer)\.")
_SAVED_BUFFER = re.compile(r".*\.(position_ids|token_type_ids|version)")
_BART_WORDS = (
    "shared.weight",
    "encoder.embed_tokens.weight",
    "decoder.embed_tokens.weight",
    "lm_head.weight",
)


Shapes = dict[str, tuple[int, ...]]


def from_pretrained(source: PathName, *, time_major: bool = False) -> Any:
    """The nn.Module for a Hugging Face repo, or for a folder with config.json and safetensors.

    `REPO@REVISION` names a branch, a tag or a commit.

    It takes `(input_ids, attention_mask, token_type_ids)`, each [batch, sequence], or
    [sequence, batch] with `time_major`. Only the first is required.
    """
    repository = Repository.named(os.fspath(source))
    config = parse_config(repository.config)
    return with_checkpoint(config, read_repository(repository), time_major=time_major)


def from_config(config: Mapping[str, Any], *, seed: int = 0, time_major: bool = False) -> Any:
    """As `from_pretrained`, for the contents of a config.json, with seeded random weights."""
    parsed = parse_config(config)
    count = sum(map(math.prod, weight_shapes(parsed).values()))
    if count * _BYTES_TO_DRAW_A_WEIGHT > physical_memory():
        raise Error(f"the config's {count:,} weights are too many for this machine's memory")
    module, rng = _build(parsed, time_major), np.random.default_rng(seed)
    shapes = {name: tuple(tensor.shape) for name, tensor in module.state_dict().items()}
    load_weights(module, {name: _random_weight(name, x, rng) for name, x in shapes.items()})
    return module


def with_checkpoint(config: Config, checkpoint: Weights, *, time_major: bool) -> Any:
    with progress.step(f"Building {config.architecture}"):
        # First, so that a config cannot take more memory than its checkpoint has.
        weights = _module_weights(config, checkpoint)
        module = _build(config, time_major)
        load_weights(module, weights)
    return module


def _build(config: Config, time_major: bool) -> Any:
    import_oneflow()  # Explains itself where OneFlow is absent, unlike the import below.
    from oneflow_iree.models.transformers.model import Transformer

    return Transformer(config, time_major=time_major).eval()


def _random_weight(name: str, shape: tuple[int, ...], rng: np.random.Generator) -> Array:
    """Of sizes that keep activations near 1, and attention far from uniform."""
    noise = rng.standard_normal(shape, dtype=np.float32)
    if name.endswith("bias"):
        return 0.1 * noise
    return 1 + 0.1 * noise if len(shape) == 1 else noise / math.sqrt(shape[1])


def _module_weights(config: Config, checkpoint: Weights) -> dict[str, Array]:
    """Heads that the module lacks are dropped. A spare weight in the body means another model."""
    types = {ours: TensorType(shape, FLOAT32) for ours, shape in weight_shapes(config).items()}
    if checkpoint.keys() == types.keys():  # The module's own state dict.
        return fitted(checkpoint, types)
    names = {ours: checkpoint_name(ours, config) for ours in types}
    wanted = {names[ours]: each for ours, each in types.items()}
    given = _in_todays_names(checkpoint, "model" if config.decoder else config.model_type)
    if config.decoder:
        _tie(given, _BART_WORDS if config.head == "vocabulary" else _BART_WORDS[:-1])
        # transformers does not train it, and takes it for zeros where it was not saved.
        given.setdefault(_VOCABULARY_BIAS, np.broadcast_to(np.float32(0), (1, config.vocab_size)))
    relevant = {
        name: value
        for name, value in given.items()
        if name in wanted or (_BODY.match(name) and not _SAVED_BUFFER.fullmatch(name))
    }
    values = fitted(relevant, wanted)
    return {ours: values[theirs] for ours, theirs in names.items()}


def _in_todays_names(checkpoint: Weights, body: str) -> dict[str, Array]:
    renamed: dict[str, Array] = {}
    for key, value in checkpoint.items():
        name = re.sub(r"\.gamma$", ".weight", re.sub(r"\.beta$", ".bias", key))
        name = name.removeprefix(f"{body}.")
        if name in renamed and not np.array_equal(renamed[name], value):
            raise Error(f"the checkpoint has two different values for {name}; one is '{key}'")
        renamed[name] = value
    return renamed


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
_VOCABULARY_BIAS = "final_logits_bias"


def checkpoint_name(ours: str, config: Config) -> str:
    """The name without the prefix, such as `bert.`, that a model with a head gives its body."""
    match = _OUR_NAME.fullmatch(ours)
    if match is None:
        return _VOCABULARY_BIAS
    module = match["module"] + (match["part"] or "")
    template = _MODULE_NAMES[config.model_type][module]
    if module == "classifier":
        template = _CLASSIFIER_NAMES.get(config.head, template)
    layer = int(match["layer"] or 0)
    group, layer = divmod(layer, config.encoder.group_size) if "{group}" in template else (0, layer)
    return f"{template.format(stack=match['stack'], group=group, layer=layer)}.{match['leaf']}"


def weight_shapes(config: Config) -> Shapes:
    """Those of the module's state dict, known before any memory is taken for them."""
    size = config.hidden_size
    shapes: Shapes = {"words.weight": (config.vocab_size, config.embedding_size)}
    if config.token_types:
        shapes["types.weight"] = (config.token_types, config.embedding_size)
    shapes |= _stack_shapes("encoder", config, config.encoder, ("attention",))
    if config.decoder:
        shapes |= _stack_shapes("decoder", config, config.decoder, ("attention", "cross_attention"))
    if config.head == "sequence":
        shapes |= _layer_shapes("pooler", size, size)
    if config.head == "vocabulary":
        shapes["vocabulary_bias"] = (1, config.vocab_size)
    elif config.head != "none":
        shapes |= _layer_shapes("classifier", 2 if config.head == "span" else config.labels, size)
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
        for attention in attentions:
            for part in ("query", "key", "value", "output"):
                shapes |= _layer_shapes(f"{layer}.{attention}.{part}", size, size)
            shapes |= _layer_shapes(f"{layer}.{attention}.norm", size)
        shapes |= _layer_shapes(f"{layer}.feed_forward.inner", stack.inner_size, size)
        shapes |= _layer_shapes(f"{layer}.feed_forward.output", size, stack.inner_size)
        shapes |= _layer_shapes(f"{layer}.feed_forward.norm", size)
    return shapes


def _layer_shapes(name: str, *shape: int) -> Shapes:
    """Of a linear layer or a norm."""
    return {f"{name}.weight": shape, f"{name}.bias": shape[:1]}
