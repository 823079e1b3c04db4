"""The weights that a config asks for, known before any memory is taken for them."""

from __future__ import annotations

from oneflow_iree.models.transformers.config import Config, StackConfig

Shapes = dict[str, tuple[int, ...]]


def weight_shapes(config: Config) -> Shapes:
    """Those of the module's state dict."""
    size = config.hidden_size
    shapes: Shapes = {"words.weight": (config.vocab_size, config.embedding_size)}
    if config.token_types:
        shapes["types.weight"] = (config.token_types, config.embedding_size)
    shapes |= _stack("encoder", config, config.encoder, ("attention",))
    if config.decoder:
        shapes |= _stack("decoder", config, config.decoder, ("attention", "cross_attention"))
    if config.head == "sequence":
        shapes |= _layer("pooler", size, size)
    if config.head == "vocabulary":
        shapes["vocabulary_bias"] = (1, config.vocab_size)
    elif config.head != "none":
        shapes |= _layer("classifier", 2 if config.head == "span" else config.labels, size)
    return shapes


def _stack(name: str, config: Config, stack: StackConfig, attentions: tuple[str, ...]) -> Shapes:
    size, positions = config.hidden_size, config.position_offset + config.longest_sequence
    shapes: Shapes = {f"{name}.positions.weight": (positions, config.embedding_size)}
    shapes |= _layer(f"{name}.norm", config.embedding_size)
    if config.has_projection:
        shapes |= _layer(f"{name}.projection", size, config.embedding_size)
    for layer in (f"{name}.layers.{index}" for index in range(stack.layers)):
        for attention in attentions:
            for part in ("query", "key", "value", "output"):
                shapes |= _layer(f"{layer}.{attention}.{part}", size, size)
            shapes |= _layer(f"{layer}.{attention}.norm", size)
        shapes |= _layer(f"{layer}.feed_forward.inner", stack.inner_size, size)
        shapes |= _layer(f"{layer}.feed_forward.output", size, stack.inner_size)
        shapes |= _layer(f"{layer}.feed_forward.norm", size)
    return shapes


def _layer(name: str, *shape: int) -> Shapes:
    """A linear layer or a norm."""
    return {f"{name}.weight": shape, f"{name}.bias": shape[:1]}
