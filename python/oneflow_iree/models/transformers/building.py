"""Builds a transformer with random weights, or with a checkpoint of the transformers library."""

from __future__ import annotations

import math
import os
from collections.abc import Mapping
from typing import Any

import numpy as np

from oneflow_iree.frontend import import_oneflow
from oneflow_iree.ir.types import Array
from oneflow_iree.models.repositories import Repository
from oneflow_iree.models.transformers.checkpoints import module_weights, weight_shapes
from oneflow_iree.models.transformers.config import Config, VisionConfig, parse_config
from oneflow_iree.models.transformers.inputs import sample_inputs
from oneflow_iree.models.weight_files import read_repository
from oneflow_iree.models.weights import Weights, load_weights
from oneflow_iree.support import progress
from oneflow_iree.support.errors import Error
from oneflow_iree.support.files import PathName
from oneflow_iree.support.process import physical_memory

_BYTES_TO_DRAW_A_WEIGHT = 16
"""The module's own, the one drawn, and the copies that loading makes."""


def from_pretrained(source: PathName, *, head: str | None = None, time_major: bool = False) -> Any:
    """The nn.Module for a Hugging Face repo, or for a folder with config.json and safetensors.

    `REPO@REVISION` names a branch, a tag or a commit.

    It takes `(input_ids, attention_mask, token_type_ids)`, each [batch, sequence], or
    [sequence, batch] with `time_major`. Only the first is required. ViT takes `pixel_values`.
    `head="masked-lm"` gives a logit for each word, in place of the output of the config's class.
    """
    repository = Repository.named(os.fspath(source))
    config = parse_config(repository.config, head)
    return with_checkpoint(config, read_repository(repository), time_major=time_major)


def from_config(
    config: Mapping[str, Any], *, seed: int = 0, head: str | None = None, time_major: bool = False
) -> Any:
    """As `from_pretrained`, for the contents of a config.json, with seeded random weights."""
    parsed = parse_config(config, head)
    count = sum(map(math.prod, weight_shapes(parsed).values()))
    if count * _BYTES_TO_DRAW_A_WEIGHT > physical_memory():
        raise Error(f"the config's {count:,} weights are too many for this machine's memory")
    module, rng = _build(parsed, time_major), np.random.default_rng(seed)
    shapes = {name: tuple(tensor.shape) for name, tensor in module.state_dict().items()}
    load_weights(module, {name: _random_weight(name, x, rng) for name, x in shapes.items()})
    if isinstance(parsed, Config) and parsed.mobile:
        from oneflow_iree.models.transformers.mobilebert import calibrate

        calibrate(module, sample_inputs(parsed, (), rng, time_major=time_major))
    return module


def with_checkpoint(config: Config | VisionConfig, checkpoint: Weights, *, time_major: bool) -> Any:
    with progress.step(f"Building {config.architecture}"):
        # First, so that a config cannot take more memory than its checkpoint has.
        weights = module_weights(config, checkpoint)
        module = _build(config, time_major)
        load_weights(module, weights)
    return module


def _build(config: Config | VisionConfig, time_major: bool) -> Any:
    import_oneflow()  # Explains itself where OneFlow is absent, unlike the import below.
    from oneflow_iree.models.transformers.model import Transformer
    from oneflow_iree.models.transformers.vit import VisionTransformer

    if isinstance(config, VisionConfig):
        if time_major:
            raise Error(f"{config.architecture} takes images, so it has no time-major layout")
        return VisionTransformer(config).eval()
    return Transformer(config, time_major=time_major).eval()


def _random_weight(name: str, shape: tuple[int, ...], rng: np.random.Generator) -> Array:
    """Of sizes that keep activations near 1, and attention far from uniform."""
    noise = rng.standard_normal(shape, dtype=np.float32)
    if name.endswith("bias"):
        return 0.1 * noise
    return 1 + 0.1 * noise if len(shape) == 1 else noise / math.sqrt(math.prod(shape[1:]))
