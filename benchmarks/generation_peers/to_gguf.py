"""Writes a GPT-2 or Llama checkpoint for llama.cpp, in float32. It runs in a side environment.

to_gguf.py CONFIG.json TOKENIZER.json MODEL.safetensors OUTPUT.gguf
"""

import json
import sys
from pathlib import Path

import gguf
import numpy as np
from safetensors import deserialize


def read(path):
    for name, entry in deserialize(Path(path).read_bytes()):
        if entry["dtype"] == "BF16":
            values = (np.frombuffer(entry["data"], "<u2").astype("<u4") << 16).view("<f4")
        else:
            values = np.frombuffer(entry["data"], {"F16": "<f2", "F32": "<f4"}[entry["dtype"]])
        yield name, values.astype("<f4").reshape(entry["shape"])


def describe_gpt2(writer, config):
    writer.add_context_length(config["n_positions"])
    writer.add_embedding_length(config["n_embd"])
    writer.add_feed_forward_length(4 * config["n_embd"])
    writer.add_head_count(config["n_head"])
    writer.add_layer_norm_eps(config["layer_norm_epsilon"])
    return config["n_layer"], lambda name, x: x.T if ".c_" in name else x


def describe_llama(writer, config):
    size = config["hidden_size"] // config["num_attention_heads"]
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_rope_dimension_count(size)

    def laid_out(name, x):
        """llama.cpp rotates neighbouring features."""
        if name.endswith(("q_proj.weight", "k_proj.weight")):
            return x.reshape(-1, 2, size // 2, x.shape[1]).transpose(0, 2, 1, 3).reshape(x.shape)
        return x

    return config["num_hidden_layers"], laid_out


def main(config_file, tokenizer_file, weights_file, output):
    config, tokenizer = (json.loads(Path(x).read_bytes()) for x in (config_file, tokenizer_file))
    kind = config["model_type"]
    writer = gguf.GGUFWriter(output, kind)
    layers, laid_out = {"gpt2": describe_gpt2, "llama": describe_llama}[kind](writer, config)
    writer.add_block_count(layers)
    vocabulary = tokenizer["model"]["vocab"]
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("gpt-2")
    writer.add_token_list(sorted(vocabulary, key=vocabulary.get))
    merges = tokenizer["model"]["merges"]
    writer.add_token_merges([x if isinstance(x, str) else " ".join(x) for x in merges])
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH[kind.upper()], layers)
    for name, values in read(weights_file):
        if not name.endswith(".attn.bias"):  # GPT-2's causal mask
            theirs = names.get_name(name, (".weight", ".bias"))
            writer.add_tensor(theirs, np.ascontiguousarray(laid_out(name, values)))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


if __name__ == "__main__":
    main(*sys.argv[1:])
