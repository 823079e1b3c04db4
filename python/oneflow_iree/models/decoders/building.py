"""Builds a decoder with random weights, or with a checkpoint of the transformers library."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import Any

from oneflow_iree.frontend import import_oneflow
from oneflow_iree.ir.types import FLOAT32
from oneflow_iree.models.decoders.checkpoints import parts_of, random_checkpoint
from oneflow_iree.models.decoders.config import Config, parse_config
from oneflow_iree.models.repositories import Repository
from oneflow_iree.models.weight_files import read_repository
from oneflow_iree.models.weights import Weights
from oneflow_iree.support import progress
from oneflow_iree.support.errors import Error
from oneflow_iree.support.files import PathName
from oneflow_iree.support.process import physical_memory

WEIGHT_BITS = (32, 16, 8)
LEAST_CONTEXT = 16
_COPIES_OF_THE_CACHE = 4
"""The module's, the traces' and the device's."""


def from_pretrained(source: PathName, *, weight_bits: int = 32, context: int = 0) -> Any:
    """The nn.Module for a Hugging Face repo, or for a folder with config.json and safetensors.

    It takes `input_ids`, [batch, sequence], and gives the logits. With a `context`, it also has a
    key-value cache for that many tokens, which `generation_graph` needs.
    """
    repository = Repository.named(os.fspath(source))
    config = parse_config(repository.config)
    check_options(config, weight_bits, context)
    return with_checkpoint(config, read_repository(repository), weight_bits, context)


def from_config(
    config: Mapping[str, Any], *, seed: int = 0, weight_bits: int = 32, context: int = 0
) -> Any:
    """As `from_pretrained`, for the contents of a config.json, with seeded random weights."""
    check_options(parsed := parse_config(config), weight_bits, context)
    return with_checkpoint(parsed, random_checkpoint(parsed, seed), weight_bits, context)


def check_options(
    config: Config, weight_bits: int, context: int, *, needs_cache: bool = False
) -> None:
    stack = config.decoder
    if weight_bits not in WEIGHT_BITS:
        raise Error(f"weights can have 32, 16 or 8 bits, not {weight_bits!r}")
    allowed = range(LEAST_CONTEXT, stack.positions + 1)
    if type(context) is not int or ((context or needs_cache) and context not in allowed):
        raise Error(
            f"this model's context can be {LEAST_CONTEXT} to {stack.positions} tokens, "
            f"not {context!r}"
        )
    cache = context * stack.layers * 2 * stack.key_heads * stack.head_size * FLOAT32.itemsize
    if cache * _COPIES_OF_THE_CACHE > physical_memory():
        raise Error(f"a context of {context} tokens is too large for this machine's memory")


def with_checkpoint(
    config: Config, checkpoint: Weights, weight_bits: int = 32, context: int = 0
) -> Any:
    import_oneflow()  # Explains itself where OneFlow is absent, unlike the import below.
    from oneflow_iree.models.decoders.model import Decoder

    with progress.step(f"Building {config.model_type}"):
        return Decoder(config, parts_of(config, checkpoint), weight_bits, context).eval()
