"""From the weights that transformers saves for each architecture to those of our layers."""

from __future__ import annotations

import math
import re
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from oneflow_iree.ir.types import FLOAT32, Array, TensorType
from oneflow_iree.models.decoders.config import Config, StackConfig
from oneflow_iree.models.weights import Weights, fitted
from oneflow_iree.support.errors import Error
from oneflow_iree.support.process import physical_memory

_SAVED_BUFFER = re.compile(r".*\.(attn\.bias|attn\.masked_bias|rotary_emb\.inv_freq)")
_BODY = re.compile(r"^(transformer|model)\.")
_HEADS = ("lm_head.weight", "proj_out.weight")
_BYTES_TO_DRAW_A_WEIGHT = 16


@dataclass(frozen=True)
class Affine:
    """The first axis of the weight is that of the outputs."""

    weight: Array
    bias: Array | None = None


Parts = dict[str, Affine]
"""By their paths in our module."""
Read = Callable[[str, tuple[int, ...]], Array]


def parts_of(config: Config, checkpoint: Weights) -> Parts:
    """A weight to spare means another model, and is refused."""
    given = {_BODY.sub("", key): value for key, value in checkpoint.items()}
    if len(given) < len(checkpoint):
        raise Error("the checkpoint has a weight both with and without its model's prefix")
    spare = {key for key in given if not _SAVED_BUFFER.fullmatch(key)}

    def read(name: str, shape: tuple[int, ...]) -> Array:
        key = _BODY.sub("", name)
        spare.discard(key)
        found = {name: given[key]} if key in given else {}
        return fitted(found, {name: TensorType(shape, FLOAT32)})[name]

    parts = _parts(config, read)
    for key in spare.intersection(_HEADS) if config.is_tied else ():
        if not np.array_equal(given[key], parts["words"].weight, equal_nan=True):
            raise Error(f"the config ties {key} to the embeddings, but they differ")
        spare.remove(key)
    fitted({key: given[key] for key in spare}, {})
    return parts


def random_checkpoint(config: Config, seed: int = 0) -> dict[str, Array]:
    """Under transformers' names. Activations stay near 1, and attention far from uniform."""
    rng, checkpoint, room = np.random.default_rng(seed), {}, physical_memory()

    def draw(name: str, shape: tuple[int, ...]) -> Array:
        nonlocal room
        if (room := room - math.prod(shape) * _BYTES_TO_DRAW_A_WEIGHT) < 0:
            raise Error("the config's weights are too many for this machine's memory")
        noise = rng.standard_normal(shape, dtype=np.float32)
        if len(shape) == 1:
            checkpoint[name] = 0.1 * noise + name.endswith("weight")
        else:
            checkpoint[name] = noise / math.sqrt(math.prod(shape[1:]))
        return checkpoint[name]

    _parts(config, draw)
    return checkpoint


def _parts(config: Config, read: Read) -> Parts:
    def affine(name: str, *shape: int, has_bias: bool = True) -> Affine:
        weight = read(f"{name}.weight", shape)
        return Affine(weight, read(f"{name}.bias", shape[:1]) if has_bias else None)

    if config.model_type == "gpt2":
        parts = _gpt2(config, affine, read)
    else:
        parts = _whisper(config, affine) if config.encoder else _llama(config, affine)
    if not config.is_tied:
        head = _HEADS[bool(config.encoder)]
        parts["head"] = Affine(read(head, (config.vocab_size, config.hidden_size)))
    return parts


def _gpt2(config: Config, affine: Callable[..., Affine], read: Read) -> Parts:
    size, stack = config.hidden_size, config.decoder

    def linear(name: str, outputs: int, inputs: int) -> Affine:
        return Affine(read(f"{name}.weight", (inputs, outputs)).T, read(f"{name}.bias", (outputs,)))

    parts = {
        "words": affine("transformer.wte", config.vocab_size, size, has_bias=False),
        "positions": affine("transformer.wpe", stack.positions, size, has_bias=False),
        "norm": affine("transformer.ln_f", size),
    }
    for index in range(stack.layers):
        ours, theirs = f"layers.{index}", f"transformer.h.{index}"
        parts |= {
            f"{ours}.attention.norm": affine(f"{theirs}.ln_1", size),
            f"{ours}.attention.packed": linear(f"{theirs}.attn.c_attn", 3 * size, size),
            f"{ours}.attention.output": linear(f"{theirs}.attn.c_proj", size, size),
            f"{ours}.feed_forward.norm": affine(f"{theirs}.ln_2", size),
            f"{ours}.feed_forward.inner": linear(f"{theirs}.mlp.c_fc", stack.inner_size, size),
            f"{ours}.feed_forward.output": linear(f"{theirs}.mlp.c_proj", size, stack.inner_size),
        }
    return parts


def _llama(config: Config, affine: Callable[..., Affine]) -> Parts:
    size, stack = config.hidden_size, config.decoder
    queries, keys = (count * stack.head_size for count in (stack.heads, stack.key_heads))
    # The first query head of each group, then the second, and so on. See `Attention`.
    order = np.arange(queries).reshape(stack.key_heads, -1, stack.head_size).swapaxes(0, 1).ravel()

    def linear(block: str, name: str, *shape: int) -> Affine:
        return affine(f"{block}.{name}_proj", *shape, has_bias=name in config.biased)

    parts = {
        "words": affine("model.embed_tokens", config.vocab_size, size, has_bias=False),
        "norm": affine("model.norm", size, has_bias=False),
    }
    for index in range(stack.layers):
        ours, theirs = f"layers.{index}", f"model.layers.{index}"
        attention, mlp = f"{theirs}.self_attn", f"{theirs}.mlp"
        query, output = linear(attention, "q", queries, size), linear(attention, "o", size, queries)
        query = Affine(query.weight[order], None if query.bias is None else query.bias[order])
        key, value = (linear(attention, name, keys, size) for name in "kv")
        first, second = (
            affine(f"{theirs}.{name}_layernorm", size, has_bias=False)
            for name in ("input", "post_attention")
        )
        parts |= {
            f"{ours}.attention.norm": first,
            f"{ours}.attention.packed": _joined(query, key, value),
            f"{ours}.attention.output": Affine(output.weight[:, order], output.bias),
            f"{ours}.feed_forward.norm": second,
            f"{ours}.feed_forward.inner": linear(mlp, "gate", stack.inner_size, size),
            f"{ours}.feed_forward.factor": linear(mlp, "up", stack.inner_size, size),
            f"{ours}.feed_forward.output": linear(mlp, "down", size, stack.inner_size),
        }
    return parts


def _whisper(config: Config, affine: Callable[..., Affine]) -> Parts:
    assert config.encoder
    size = config.hidden_size

    def attention(ours: str, theirs: str, *, is_cross: bool) -> Parts:
        query, key, value, output = (
            affine(f"{theirs}.{name}_proj", size, size, has_bias=name != "k")
            for name in ("q", "k", "v", "out")
        )
        parts = {f"{ours}.norm": affine(f"{theirs}_layer_norm", size), f"{ours}.output": output}
        if is_cross:
            return parts | {f"{ours}.query": query, f"{ours}.packed": _joined(key, value)}
        return parts | {f"{ours}.packed": _joined(query, key, value)}

    def stack(prefix: str, name: str, each: StackConfig) -> Parts:
        positions = affine(f"{name}.embed_positions", each.positions, size, has_bias=False)
        parts = {"positions": positions, "norm": affine(f"{name}.layer_norm", size)}
        for index in range(each.layers):
            ours, theirs = f"layers.{index}", f"{name}.layers.{index}"
            parts |= attention(f"{ours}.attention", f"{theirs}.self_attn", is_cross=False)
            if not prefix:
                parts |= attention(f"{ours}.cross", f"{theirs}.encoder_attn", is_cross=True)
            parts |= {
                f"{ours}.feed_forward.norm": affine(f"{theirs}.final_layer_norm", size),
                f"{ours}.feed_forward.inner": affine(f"{theirs}.fc1", each.inner_size, size),
                f"{ours}.feed_forward.output": affine(f"{theirs}.fc2", size, each.inner_size),
            }
        return {prefix + key: value for key, value in parts.items()}

    return {
        "words": affine("model.decoder.embed_tokens", config.vocab_size, size, has_bias=False),
        "encoder.first": affine("model.encoder.conv1", size, config.mel_bins, 3),
        "encoder.second": affine("model.encoder.conv2", size, size, 3),
        **stack("encoder.", "model.encoder", config.encoder),
        **stack("", "model.decoder", config.decoder),
    }


def _joined(*parts: Affine) -> Affine:
    weight = np.concatenate([x.weight for x in parts])
    if all(x.bias is None for x in parts):
        return Affine(weight)
    biases = [np.zeros(len(x.weight), FLOAT32) if x.bias is None else x.bias for x in parts]
    return Affine(weight, np.concatenate(biases))
