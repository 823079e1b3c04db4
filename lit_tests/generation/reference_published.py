# `generate` against transformers, with published weights. Piper speaks the sound for Whisper.
# REQUIRES: slow, oneflow, host-cpu
# RUN: %pytest %s

import json
import subprocess

import numpy as np
import pytest
from ask_transformers import ask_transformers
from huggingface_hub import hf_hub_download

from oneflow_iree.models.decoders import Generator
from oneflow_iree.models.decoders.audio import read_audio
from oneflow_iree.support.environments import Environment

PROMPTS = {
    "openai-community/gpt2": "The lighthouse keeper opened the door, and",
    "HuggingFaceTB/SmolLM2-135M-Instruct": "Explain in detail why the sea is salty.",
}
WHISPER = "openai/whisper-tiny"
SPOKEN = "The ferry leaves the harbor at noon, and reaches the island long before it gets dark."
PIPER = Environment("piper", "3.11", ("piper-tts==1.8.0",))
VOICE = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"


@pytest.fixture(scope="module")
def speech(tmp_path_factory):
    path = tmp_path_factory.mktemp("speech") / "speech.wav"
    voice, settings = (hf_hub_download("rhasspy/piper-voices", VOICE + x) for x in ("", ".json"))
    steady = ["--noise-scale", "0", "--noise-w-scale", "0"]
    command = [PIPER.python, "-m", "piper", "-m", voice, "-c", settings, "-f", path, *steady]
    subprocess.run(command, input=SPOKEN, text=True, env=PIPER.variables(), check=True)
    return path


@pytest.fixture(scope="module")
def answers(speech):
    np.save(samples := speech.with_suffix(".npy"), read_audio(speech))
    jobs = {repo: {"model": repo, "prompt": prompt} for repo, prompt in PROMPTS.items()}
    return ask_transformers(speech.parent, jobs | {WHISPER: {"model": WHISPER, "samples": samples}})


@pytest.mark.parametrize("repo", PROMPTS)
def test_64_greedy_tokens(answers, repo):
    flags = ["--prompt", PROMPTS[repo], "--max-tokens", "64", "--json"]
    found = json.loads(subprocess.check_output(["oneflow-iree", "generate", f"hf:{repo}", *flags]))
    print(found["text"])
    assert len(found["tokens"]) == 64
    assert {key: found[key] for key in answers[repo]} == answers[repo]


def test_a_transcript(answers, speech):
    generator = Generator.from_pretrained(WHISPER)
    print(text := generator.transcribe(speech).finish())
    assert text == answers[WHISPER]
    assert "reaches the island" in text
    # Over a minute, with a second between the sentences.
    long = np.tile(np.pad(read_audio(speech), (0, 16_000)), 11)
    long[: len(long) // 11 * 10].reshape(10, -1)[[1, 2, 3, 5, 6, 7, 8]] = 0
    print(text := generator.transcribe(long).finish())
    assert text.count("reaches the island") == 4
