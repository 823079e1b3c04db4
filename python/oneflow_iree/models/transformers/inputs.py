"""What makes the inputs of a transformer valid, and the samples that the command line draws."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from oneflow_iree.ir.types import Array
from oneflow_iree.models.inputs import input_array, one_for_each_array
from oneflow_iree.models.transformers.config import Config, VisionConfig
from oneflow_iree.support.errors import Error
from oneflow_iree.support.files import array_file

INPUT_NAMES = (
    "input_ids",
    "attention_mask",
    "token_type_ids",
    "decoder_input_ids",
    "decoder_attention_mask",
)

_DEFAULT_BATCH, _DEFAULT_LENGTH = 2, 32


def check_inputs(config: Config, inputs: Mapping[str, Any], *, time_major: bool) -> None:
    """Refuse tensors or arrays that the model has no result for. Absent inputs are left out."""
    layout = "[sequence, batch]" if time_major else "[batch, sequence]"
    for name, tensor in inputs.items():
        if name.startswith("decoder") and config.decoder is None:
            raise Error(f"{config.architecture} has no decoder, so it takes no {name}")
        if len(tensor.shape) != 2 or 0 in tuple(tensor.shape):
            raise Error(f"{name} must be {layout} and not empty, but is {tuple(tensor.shape)}")
        length = tensor.shape[0 if time_major else 1]
        if length > config.longest_sequence:
            raise Error(
                f"{name} has {length} tokens in a sequence, but the position table allows "
                f"at most {config.longest_sequence}"
            )
        dtype = str(tensor.dtype).removeprefix("oneflow.")
        if name.endswith("ids") and dtype not in ("int32", "int64"):
            raise Error(f"{name} must be int64 or int32, not {dtype}")
    _check_shapes_agree(config, inputs, batch_axis=int(time_major))
    limits = {"token_type_ids": config.token_types}
    for name, tensor in inputs.items():
        # A trace has no values. The compiled model checks them itself, where it looks them up.
        if name.endswith("ids") and not getattr(tensor, "is_lazy", False):
            _check_range(name, tensor, limits.get(name, config.vocab_size))


def check_image(config: VisionConfig, pixel_values: Any) -> None:
    shape, dtype = tuple(pixel_values.shape), str(pixel_values.dtype).removeprefix("oneflow.")
    if shape[1:] != config.image_shape:
        sizes = ", ".join(map(str, config.image_shape))
        raise Error(f"pixel_values must be [batch, {sizes}], but is {shape}")
    if shape[0] == 0:
        raise Error(f"pixel_values must not be empty, but is {shape}")
    if "float" not in dtype:
        raise Error(f"pixel_values must be floats, scaled as the model was trained, not {dtype}")


def _check_shapes_agree(config: Config, inputs: Mapping[str, Any], batch_axis: int) -> None:
    shapes = {name: tuple(tensor.shape) for name, tensor in inputs.items()}
    # The classifier finds its token in input_ids, and reads it from the decoder.
    decoder_is_free = "decoder_input_ids" in inputs and config.head != "sequence"
    for name, shape in shapes.items():
        is_free = decoder_is_free and name.startswith("decoder")
        leader = "decoder_input_ids" if is_free else "input_ids"
        if shape[batch_axis] != shapes["input_ids"][batch_axis]:
            leader = "input_ids"
        if shape != shapes[leader]:
            raise Error(f"{name} is {shape}, which does not fit {leader}, {shapes[leader]}")


def _check_range(name: str, ids: Any, limit: int) -> None:
    """OneFlow's lookup gives zeros for an id that is too large, and aborts on a negative one."""
    values = ids.numpy() if hasattr(ids, "numpy") else ids
    outside = values[(values < 0) | (values >= limit)]
    if limit and outside.size:
        raise Error(f"{name} holds {outside[0]}, which is out of the range 0 to {limit - 1}")


def sample_inputs(
    config: Config | VisionConfig,
    specs: Sequence[str],
    rng: np.random.Generator,
    *,
    time_major: bool,
) -> tuple[Array, ...]:
    """An array for each spec. No spec, or a lone shape, stands for all that a tokenizer gives."""
    if isinstance(config, VisionConfig):
        return (_sample_image(config, specs, rng),)
    if not specs:
        sizes = [_DEFAULT_BATCH, min(_DEFAULT_LENGTH, config.longest_sequence)]
        specs = ["x".join(map(str, sizes[::-1] if time_major else sizes))]
    if len(specs) == 1 and not array_file(specs[0]):
        specs = [specs[0]] * (3 if config.token_types > 1 else 2)
    names = INPUT_NAMES if config.decoder else INPUT_NAMES[:3]
    specs = one_for_each_array(specs, names)
    if len(specs) > len(names):
        raise Error(f"{config.architecture} takes at most {len(names)} inputs: {', '.join(names)}")
    named = dict(zip(names, specs, strict=False))
    arrays = {name: input_array(spec, rng, default_dtype="int64") for name, spec in named.items()}
    drawn = {name for name, spec in named.items() if not array_file(spec)}
    for name in drawn:
        arrays[name].fill(0)
    check_inputs(config, arrays, time_major=time_major)
    views = {name: array.T if time_major else array for name, array in arrays.items()}
    _fill(config, views, drawn, rng, "")
    if "decoder_input_ids" in views:
        _fill(config, views, drawn, rng, "decoder_")
    return tuple(arrays.values())


def _sample_image(config: VisionConfig, specs: Sequence[str], rng: np.random.Generator) -> Array:
    specs = one_for_each_array(specs or ["x".join(map(str, (1, *config.image_shape)))])
    if len(specs) > 1:
        raise Error(f"{config.architecture} takes one input: pixel_values")
    image = input_array(specs[0], rng)
    check_image(config, image)
    return image


def dynamic_axes(
    config: Config | VisionConfig, count: int, *, time_major: bool
) -> dict[int, dict[int, str]]:
    """The `dynamic=` that frees the batch and the sequence of the first `count` inputs."""
    if isinstance(config, VisionConfig):
        return {0: {0: "batch"}}
    batch, sequence = (1, 0) if time_major else (0, 1)
    decoder_seq = "seq" if config.head == "sequence" else "decoder_seq"
    return {
        index: {batch: "batch", sequence: decoder_seq if name.startswith("decoder") else "seq"}
        for index, name in enumerate(INPUT_NAMES[:count])
    }


def _fill(
    config: Config, arrays: dict[str, Array], drawn: set[str], rng: np.random.Generator, side: str
) -> None:
    """Draw the encoder's or the decoder's inputs, padded where those from files are."""
    ids_name, mask_name = f"{side}input_ids", f"{side}attention_mask"
    if mask_name in arrays and mask_name not in drawn:
        is_real = arrays[mask_name] != 0
    elif ids_name not in drawn:
        is_real = arrays[ids_name] != config.pad_id
    else:
        is_real = _padded_rows(arrays[ids_name].shape, rng)
    ids, types = _tokens(config, is_real, rng)
    for name, values in {ids_name: ids, mask_name: is_real, f"{side}token_type_ids": types}.items():
        if name in drawn:
            arrays[name][...] = values


def _padded_rows(shape: tuple[int, ...], rng: np.random.Generator) -> Array:
    """As a tokenizer pads: to the longest row. A lone row is padded too, to try the mask."""
    batch, longest = shape
    lengths = rng.integers((longest + 1) // 2, max(longest, 2), batch)
    if batch > 1:
        lengths[0] = longest
    return np.arange(longest) < lengths[:, np.newaxis]


def _tokens(config: Config, is_real: Array, rng: np.random.Generator) -> tuple[Array, Array]:
    """Ids and types. A model that knows types gets a pair of sentences in each row."""
    markers = [x for x in (config.pad_id, config.first_id, config.last_id) if x is not None]
    words = config.vocab_size - len(set(markers))
    ids = rng.integers(words or config.vocab_size, size=is_real.shape)
    for marker in sorted(set(markers)) if words else ():
        ids += ids >= marker
    counts, lengths = is_real.cumsum(axis=1), is_real.sum(axis=1, keepdims=True)
    first_length = (lengths + 1) // 2 if config.token_types > 1 else lengths
    if config.last_id is not None:
        ids[((counts == first_length) | (counts == lengths)) & (counts > 2)] = config.last_id
    if config.first_id is not None:
        ids[(counts == 1) & (lengths > 1)] = config.first_id
    return np.where(is_real, ids, config.pad_id), is_real & (counts > first_length)
