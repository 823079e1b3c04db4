"""Tiny decoders with random weights, as folders that transformers could have saved."""

import json

import numpy as np
import oneflow as flow
from safetensors.numpy import save_file
from tokenizers import Tokenizer, decoders, models, pre_tokenizers

from oneflow_iree.models.decoders.checkpoints import random_checkpoint
from oneflow_iree.models.decoders.config import parse_config

SPECIAL = ["<s>", "</s>", "<|en|>", "<|de|>", "<|transcribe|>", "<|translate|>", "<|none|>"]
START, STOP, ENGLISH, GERMAN, TRANSCRIBE, TRANSLATE, NO_TIMESTAMPS = range(256, 263)
_TOKENS = {"vocab_size": 263, "bos_token_id": START, "eos_token_id": STOP, "pad_token_id": STOP}
LLAMA = _TOKENS | {
    "model_type": "llama",
    "hidden_size": 64,
    "intermediate_size": 80,
    "num_hidden_layers": 3,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "max_position_embeddings": 300,
    "tie_word_embeddings": True,
}
GPT2 = _TOKENS | {"model_type": "gpt2", "n_embd": 48, "n_head": 3, "n_layer": 2, "n_positions": 80}
WHISPER = (
    _TOKENS
    | {"model_type": "whisper", "d_model": 32, "decoder_start_token_id": START}
    | {"encoder_layers": 1, "encoder_attention_heads": 4, "encoder_ffn_dim": 40}
    | {"decoder_layers": 2, "decoder_attention_heads": 2, "decoder_ffn_dim": 48}
    | {"max_source_positions": 50, "max_target_positions": 20}
)
SPEECH = {
    "eos_token_id": STOP,
    "decoder_start_token_id": START,
    "no_timestamps_token_id": NO_TIMESTAMPS,
    "lang_to_id": {"<|en|>": ENGLISH, "<|de|>": GERMAN},
    "task_to_id": {"transcribe": TRANSCRIBE, "translate": TRANSLATE},
}
TEMPLATE = (
    "{{ bos_token }}{% for x in messages %}[{{ x.role }}]{{ x.content }}{% endfor %}"
    "{% if add_generation_prompt %}[assistant]{% endif %}"
)


def byte_tokenizer():
    """Each byte is a token, so most characters take several."""
    alphabet = sorted(pre_tokenizers.ByteLevel.alphabet())
    tokenizer = Tokenizer(models.BPE({x: index for index, x in enumerate(alphabet)}, []))
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    tokenizer.add_special_tokens(SPECIAL)
    return tokenizer


def write_repo(folder, config, weights=None, **files):
    """`files` are further JSON files, by their stems."""
    folder.mkdir(parents=True)
    save_file(weights or random_checkpoint(parse_config(config)), folder / "model.safetensors")
    byte_tokenizer().save(str(folder / "tokenizer.json"))
    for stem, content in {"config": config, **files}.items():
        (folder / f"{stem}.json").write_text(json.dumps(content))
    return folder


def eager_logits(module, ids, *samples):
    """After each token, from one pass without a cache."""
    return module(*map(flow.tensor, (np.int64([ids]), *samples))).numpy()[0]


def assert_greedy(module, prompt, tokens, *samples):
    logits = eager_logits(module, prompt + tokens[:-1], *samples)
    assert logits[len(prompt) - 1 :].argmax(-1).tolist() == tokens
