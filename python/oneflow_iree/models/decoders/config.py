"""One description for all the decoders, and how each architecture spells its config.json."""

from __future__ import annotations

import json
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from typing import Any

from oneflow_iree.models.repositories import HEAD_KEY
from oneflow_iree.models.settings import MOST_LAYERS, Settings
from oneflow_iree.support.errors import Error

_PLAIN: dict[str, Any] = {
    "quantization_config": None,
    "auto_map": {},
    "per_layer_config": {},
    "pruned_heads": {},
    "add_cross_attention": False,
    "is_causal": True,
}


@dataclass(frozen=True)
class StackConfig:
    layers: int
    heads: int
    key_heads: int
    head_size: int
    inner_size: int
    positions: int


@dataclass(frozen=True)
class Config:
    model_type: str
    vocab_size: int
    hidden_size: int
    decoder: StackConfig
    epsilon: float
    activation: str
    is_tied: bool
    rotary: Settings | None = None
    """Only the Llama family has them. It also has RMS norms and a gated feed-forward block."""
    biased: Collection[str] = ()
    """Those of a Llama's projections that have a bias."""
    encoder: StackConfig | None = None
    mel_bins: int = 0


def is_decoder(values: Mapping[str, Any]) -> bool:
    return isinstance(kind := values.get("model_type"), str) and kind in _FAMILIES


def parse_config(values: Mapping[str, Any]) -> Config:
    settings = Settings(values)
    if not is_decoder(values):
        raise settings.refusal("model_type", f"one that generates text: {', '.join(_FAMILIES)}")
    architecture, parse = _FAMILIES[values["model_type"]]
    if settings.get("architectures", []) not in ([], [architecture]):
        raise settings.refusal("architectures", json.dumps([architecture]))
    if HEAD_KEY in values:
        raise Error(f"':{values[HEAD_KEY]}' is for encoders, and this model is a decoder")
    settings.only(_PLAIN)
    return parse(settings)


def _gpt2(settings: Settings) -> Config:
    size = settings.count("n_embd")
    heads, layers = settings.divisor("n_head", size), settings.count("n_layer", most=MOST_LAYERS)
    positions, inner = settings.count("n_positions", 1024), settings.count("n_inner", 4 * size)
    settings.only(
        {"scale_attn_weights": True, "scale_attn_by_inverse_layer_idx": False}
        | {"hidden_size": size, "num_attention_heads": heads, "num_hidden_layers": layers}
        | {"max_position_embeddings": positions}
    )
    return Config(
        "gpt2",
        settings.count("vocab_size"),
        size,
        StackConfig(layers, heads, heads, size // heads, inner, positions),
        settings.number("layer_norm_epsilon", 1e-5),
        settings.activation("activation_function", "gelu_new"),
        settings.flag("tie_word_embeddings", True),
    )


def _llama(settings: Settings) -> Config:
    kind, size = settings.values["model_type"], settings.count("hidden_size")
    heads = settings.count("num_attention_heads")
    layers = settings.count("num_hidden_layers", most=MOST_LAYERS)
    settings.only(
        {"use_sliding_window": False, "layer_types": ["full_attention"] * layers}
        | {"rope_interleaved": False, "partial_rotary_factor": 1}
    )
    positions = longest = settings.count("max_position_embeddings")
    if kind == "mistral" and settings.values.get("sliding_window", 4096) is not None:
        # Up to that length, the window hides nothing.
        positions = min(positions, settings.count("sliding_window", 4096))
    head_size = settings.count("head_dim", size // heads)
    if head_size % 2:
        raise Error(f"rotary positions need an even head size, and the config's is {head_size}")
    key_heads = settings.divisor("num_key_value_heads", heads, heads)
    biased = ["q", "k", "v"] if kind == "qwen2" else []
    if kind == "llama":
        biased += ["q", "k", "v", "o"] * settings.flag("attention_bias", False)
        biased += ["gate", "up", "down"] * settings.flag("mlp_bias", False)
    inner = settings.count("intermediate_size")
    return Config(
        kind,
        settings.count("vocab_size"),
        size,
        StackConfig(layers, heads, key_heads, head_size, inner, positions),
        settings.number("rms_norm_eps", 1e-6),
        settings.activation("hidden_act", "silu"),
        settings.flag("tie_word_embeddings", False),
        _rotary(settings, longest),
        biased,
    )


def _rotary(settings: Settings, longest: int) -> Settings:
    """transformers 4 keeps the base beside `rope_scaling`, and 5 in `rope_parameters`."""
    key = "rope_scaling" if settings.get("rope_scaling") else "rope_parameters"
    if not isinstance(given := settings.get(key, {}), dict):
        raise settings.refusal(key, "an object")
    original = "original_max_position_embeddings"
    values = {"rope_theta": settings.get("rope_theta", 10000), "rope_type": given.get("type")}
    values |= {original: longest} | given
    values[original] = settings.get(original, values[original])
    return Settings(values, f"the config's {key}")


def _whisper(settings: Settings) -> Config:
    size = settings.count("d_model")

    def stack(name: str, positions: str) -> StackConfig:
        heads = settings.divisor(f"{name}_attention_heads", size)
        layers = settings.count(f"{name}_layers", most=MOST_LAYERS)
        inner = settings.count(f"{name}_ffn_dim")
        return StackConfig(layers, heads, heads, size // heads, inner, settings.count(positions))

    encoder = stack("encoder", "max_source_positions")
    settings.only(
        {"scale_embedding": False, "is_encoder_decoder": True, "hidden_size": size}
        | {"num_attention_heads": encoder.heads, "num_hidden_layers": encoder.layers}
    )
    return Config(
        "whisper",
        settings.count("vocab_size"),
        size,
        stack("decoder", "max_target_positions"),
        1e-5,
        settings.activation("activation_function", "gelu"),
        settings.flag("tie_word_embeddings", True),
        encoder=encoder,
        mel_bins=settings.count("num_mel_bins", 80),
    )


_FAMILIES: dict[str, tuple[str, Callable[[Settings], Config]]] = {
    "gpt2": ("GPT2LMHeadModel", _gpt2),
    "llama": ("LlamaForCausalLM", _llama),
    "mistral": ("MistralForCausalLM", _llama),
    "qwen2": ("Qwen2ForCausalLM", _llama),
    "whisper": ("WhisperForConditionalGeneration", _whisper),
}
