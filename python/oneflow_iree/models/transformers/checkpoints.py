"""Takes a checkpoint of the transformers library: all that the model needs, or an error."""

from __future__ import annotations

import re

import numpy as np

from oneflow_iree.ir.types import FLOAT32, Array, TensorType
from oneflow_iree.models.transformers.config import Config
from oneflow_iree.models.transformers.weight_names import VOCABULARY_BIAS, checkpoint_name
from oneflow_iree.models.transformers.weight_shapes import weight_shapes
from oneflow_iree.models.weights import Weights, fitted
from oneflow_iree.support.errors import Error

_BODY = re.compile(r"(embeddings|embeddings_project|encoder|decoder|transformer)\.")
_SAVED_BUFFER = re.compile(r".*\.(position_ids|token_type_ids|version)")
_BART_WORDS = (
    "shared.weight",
    "encoder.embed_tokens.weight",
    "decoder.embed_tokens.weight",
    "lm_head.weight",
)


def module_weights(config: Config, checkpoint: Weights) -> dict[str, Array]:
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
        given.setdefault(VOCABULARY_BIAS, np.broadcast_to(np.float32(0), (1, config.vocab_size)))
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
