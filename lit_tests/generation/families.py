# GPT-2 and Whisper with random weights, the plain lowering, and the other commands.
# REQUIRES: slow, oneflow, host-cpu
# RUN: %pytest %s

import json
import os
import subprocess

import numpy as np
import pytest
import soundfile
import tiny_decoders as tiny
from tiny_decoders import GPT2, LLAMA, SPEECH, WHISPER, assert_greedy, eager_logits, write_repo

from oneflow_iree.models.decoders import Generator, from_pretrained
from oneflow_iree.models.decoders.audio import windows_of


@pytest.mark.parametrize(
    ("config", "bits", "optimize"),
    [(GPT2, 32, True), (LLAMA | {"tie_word_embeddings": False}, 16, True), (LLAMA, 8, False)],
)
def test_greedy_tokens(tmp_path, config, bits, optimize):
    repo = write_repo(tmp_path / "repo", config)
    generator = Generator.from_pretrained(repo, weight_bits=bits, context=64, optimize=optimize)
    for prompt in ("A longer prompt goes first.", "", "abc"):
        (generation := generator.generate(prompt, max_tokens=20)).finish()
        eager = from_pretrained(repo, weight_bits=bits)
        assert_greedy(eager, generation.prompt_tokens, generation.tokens)


def test_whisper_from_a_bundle_without_oneflow(cli, tmp_path):
    repo = write_repo(tmp_path / "repo", WHISPER, generation_config=SPEECH)
    samples = np.random.default_rng(0).standard_normal(24_000, np.float32) / 4
    samples[16_000:] = np.sin(np.arange(8000) / 3)
    soundfile.write("a.wav", samples, 16_000, "FLOAT")
    assert cli("generate hf:repo -o a.ofi").stdout == "wrote a.ofi\n"
    (tmp_path / "oneflow.py").write_text("import os; os._exit(9)")
    command = ["oneflow-iree", "generate", "a.ofi", "a.wav", "--json"]
    found = json.loads(subprocess.check_output(command, env=os.environ | {"PYTHONPATH": "."}))
    eager, windows = from_pretrained(repo), [x[None] for x in windows_of(samples, 16_000)]
    logits = eager_logits(eager, [tiny.START], windows[0])[0]
    language = max((tiny.ENGLISH, tiny.GERMAN), key=logits.__getitem__)
    prompt = [tiny.START, language, tiny.TRANSCRIBE, tiny.NO_TIMESTAMPS]
    assert found["prompt_tokens"] == prompt
    # Random weights never stop, so each window fills the context.
    for window, tokens in zip(windows, np.reshape(found["tokens"], (2, 17)), strict=True):
        assert_greedy(eager, prompt, tokens.tolist(), window)
    found = cli("generate a.ofi a.wav --language de --task translate --max-tokens 2 --json").json
    assert found["prompt_tokens"][1:3] == [tiny.GERMAN, tiny.TRANSLATE]
    assert (len(found["tokens"]), found["stop_reason"]) == (2, "max tokens")
    assert "already compiled" in cli("generate a.ofi a.wav --weight-bits 8").stderr


@pytest.mark.parametrize(("config", "flags"), [(GPT2, ""), (LLAMA, "--dynamic"), (WHISPER, "")])
def test_a_decoder_is_a_model(cli, tmp_path, config, flags):
    write_repo(tmp_path / "repo", config)
    ended = cli(f"verify hf:repo --input 2x9 {flags}")
    assert ended.status == 0, ended
