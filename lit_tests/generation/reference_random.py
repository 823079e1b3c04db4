# Eager and the settings of generation against transformers, with random weights.
# REQUIRES: slow, oneflow
# RUN: %pytest %s

import numpy as np
import pytest
from ask_transformers import ask_transformers
from tiny_decoders import GPT2, LLAMA, WHISPER, eager_logits, write_repo

from oneflow_iree.checks.compare import MODEL_TOLERANCE, compare
from oneflow_iree.models.decoders import Generator, from_pretrained

TRAINED = {"original_max_position_embeddings": 64}
CONFIGS = {
    "gpt2": GPT2,
    "gpt2-untied": GPT2 | {"tie_word_embeddings": False, "n_inner": 50, "layer_norm_epsilon": 0.1},
    "gpt2-relu": GPT2 | {"activation_function": "relu"},
    "llama": LLAMA,
    "llama-untied": LLAMA | {"tie_word_embeddings": False, "rope_theta": 500, "head_dim": 10},
    "llama-biased": LLAMA | {"attention_bias": True, "mlp_bias": True, "num_key_value_heads": 1},
    "linear": LLAMA | {"rope_scaling": {"type": "linear", "factor": 3.0}},
    "dynamic": LLAMA | {"rope_scaling": {"rope_type": "dynamic", "factor": 3.0}},
    "llama3": LLAMA
    | {
        "rope_scaling": TRAINED
        | {"rope_type": "llama3", "factor": 8.0, "low_freq_factor": 1.0, "high_freq_factor": 4.0}
    },
    "yarn": LLAMA
    | {"rope_parameters": TRAINED | {"rope_type": "yarn", "factor": 4.0, "rope_theta": 300.0}},
    "yarn-tuned": LLAMA
    | {
        "rope_scaling": {"type": "yarn", "factor": 2.0, "beta_fast": 9.0, "beta_slow": 2.0}
        | {"truncate": False, "attention_factor": 1.3}
    },
    "mistral": LLAMA | {"model_type": "mistral", "sliding_window": 70},
    "qwen2": LLAMA | {"model_type": "qwen2"},
    "whisper": WHISPER,
}
IDS = np.random.default_rng(0).integers(256, size=70).tolist()
SAMPLES = np.random.default_rng(0).standard_normal(16_000, np.float32) * np.float32(
    np.arange(16_000) % 8000 < 6000
)
SETTINGS = {"repetition_penalty": 1.7, "suppress_tokens": list(range(100))}
SETTINGS["begin_suppress_tokens"] = list(range(100, 250))


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    return tmp_path_factory.mktemp("repos")


@pytest.fixture(scope="module")
def answers(root):
    jobs = {name: {"model": write_repo(root / name, x), "ids": IDS} for name, x in CONFIGS.items()}
    np.save(root / "samples.npy", SAMPLES)
    jobs["whisper"] |= {"ids": IDS[:20], "samples": root / "samples.npy"}
    repo = write_repo(root / "settings", GPT2, generation_config=SETTINGS)
    return ask_transformers(root, jobs | {"settings": {"model": repo, "prompt": IDS[:9]}})


@pytest.mark.parametrize("name", CONFIGS)
def test_eager_matches_transformers(root, answers, name):
    inputs = (IDS[:20], SAMPLES[None]) if name == "whisper" else (IDS,)
    logits = eager_logits(from_pretrained(root / name), *inputs)
    assert compare(logits, np.float32(answers[name]), MODEL_TOLERANCE).problem is None


def test_the_generation_config_is_followed(root, answers):
    generation = Generator.from_pretrained(root / "settings").generate(IDS[:9], max_tokens=64)
    generation.finish()
    assert generation.tokens == answers["settings"]["tokens"]
