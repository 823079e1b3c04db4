"""Tiny configs, each in its own architecture's spelling, and a padded batch for them."""

import numpy as np

VOCABULARY, LONGEST = 50, 40

_COMMON = {"vocab_size": VOCABULARY, "max_position_embeddings": LONGEST, "pad_token_id": 1}
_BERT = {
    "hidden_size": 16,
    "num_hidden_layers": 1,
    "num_attention_heads": 2,
    "intermediate_size": 24,
}
_BART_STACK = {"layers": 1, "attention_heads": 2, "ffn_dim": 24}
_SIZES = {
    "Albert": _BERT | {"embedding_size": 8},
    "Bart": {"d_model": 16}
    | {f"{x}_{key}": value for x in ("encoder", "decoder") for key, value in _BART_STACK.items()},
    "Bert": _BERT,
    "DistilBert": {"dim": 16, "n_layers": 1, "n_heads": 2, "hidden_dim": 24},
    "Electra": _BERT | {"embedding_size": 8},
    "MobileBert": _BERT
    | {"embedding_size": 6, "intra_bottleneck_size": 8, "num_feedforward_networks": 3},
    "Roberta": _BERT,
    "ViT": _BERT | {"image_size": 12, "patch_size": 4},
}


def config(architecture, **changes):
    family = next(name for name in _SIZES if architecture.startswith(name))
    named = {"model_type": family.lower(), "architectures": [architecture]}
    return named | _COMMON | _SIZES[family] | changes


def images(*shape):
    return np.random.default_rng(0).standard_normal(shape or (2, 3, 12, 12), np.float32)


def batch(lengths=(7, 4, 5), seed=0):
    """Ids, mask and types. Rows end in the id 2, and the last is padded on the left."""
    steps, ends = np.arange(max(lengths)), np.array(lengths)[:, np.newaxis]
    mask = (steps < ends).astype(np.int64)
    words = np.random.default_rng(seed).integers(3, VOCABULARY, mask.shape)
    arrays = np.where(mask, np.where(steps == ends - 1, 2, words), 1), mask, mask * (steps > 1)
    for array in arrays:
        array[-1] = np.roll(array[-1], len(steps) - lengths[-1])
    return arrays
