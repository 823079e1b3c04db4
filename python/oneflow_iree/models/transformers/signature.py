"""The inputs of every transformer, and what makes them valid."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from oneflow_iree.models.transformers.config import Config
from oneflow_iree.support.errors import Error

INPUT_NAMES = (
    "input_ids",
    "attention_mask",
    "token_type_ids",
    "decoder_input_ids",
    "decoder_attention_mask",
)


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
