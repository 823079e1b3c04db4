# Sampling, text, sound and the refusals of repos. Nothing here is compiled.
# REQUIRES: oneflow
# RUN: %pytest %s

import numpy as np
import pytest
import soundfile
from tiny_decoders import GPT2, LLAMA, SPEECH, START, WHISPER, byte_tokenizer, write_repo
from tokenizers import Tokenizer, decoders, models

from oneflow_iree import Error
from oneflow_iree.models.decoders import Generator, from_config, from_pretrained
from oneflow_iree.models.decoders.audio import read_audio, windows_of
from oneflow_iree.models.decoders.checkpoints import random_checkpoint
from oneflow_iree.models.decoders.config import parse_config
from oneflow_iree.models.decoders.sampling import Sampler
from oneflow_iree.models.decoders.text import pieces_of

CHANCES = np.array([0.15, 0.5, 0.05, 0.3])


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, [0, 1, 0, 0]),
        ({"temperature": 1}, CHANCES),
        ({"temperature": 0.5}, CHANCES**2),
        ({"temperature": 1e-320}, [0, 1, 0, 0]),
        ({"top_p": 0.75}, [0, 0.5, 0, 0.3]),
        ({"top_p": 0.85}, [0.15, 0.5, 0, 0.3]),
    ],
)
def test_tokens_come_as_often_as_they_should(options, expected):
    sampler, logits = Sampler(**options), np.log(CHANCES).astype(np.float32)
    shares = np.bincount([sampler(logits) for _ in range(1500)], minlength=4) / 1500
    assert ((shares > 0) == (np.array(expected) > 0)).all()
    np.testing.assert_allclose(shares, np.divide(expected, sum(expected)), atol=0.04)


def test_a_wide_nucleus():
    sampler, logits = Sampler(top_p=0.5), np.linspace(0, -1e-3, 2000, dtype=np.float32)
    assert 900 < max(sampler(logits) for _ in range(100)) < 1000


def test_a_nan_is_no_token():
    with pytest.raises(Error, match="highest logit is nan"):
        Sampler()(np.float32([1, np.nan]))


@pytest.mark.parametrize("dropped", [0, 1, 3])
def test_a_piece_has_whole_characters(dropped):
    tokenizer = byte_tokenizer()
    ids = tokenizer.encode("aé日🙂").ids
    pieces = list(pieces_of(tokenizer, [START], ids[: len(ids) - dropped]))
    assert pieces == ["a", "é", "日", "🙂"][: 3 if dropped else 4]


def test_the_space_after_the_prompt_stays():
    tokenizer = Tokenizer(models.WordLevel({"▁one": 0, "▁two": 1}, "▁one"))
    tokenizer.decoder = decoders.Metaspace()
    assert list(pieces_of(tokenizer, [0], [1, 0])) == [" two", " one"]


@pytest.mark.parametrize(
    ("rate", "channels", "subtype"),
    [(8000, 1, "PCM_U8"), (16000, 1, "PCM_16"), (44100, 2, "PCM_24"), (48000, 6, "FLOAT")],
)
def test_sound_of_any_form(tmp_path, rate, channels, subtype):
    def tone(count):
        return np.sin(np.arange(count) * (2 * np.pi * 440 / count))

    loudness = np.arange(1, channels + 1) / (channels + 1)
    soundfile.write(tmp_path / "a.wav", np.outer(tone(rate), loudness), rate, subtype)
    found = read_audio(tmp_path / "a.wav")
    np.testing.assert_allclose(found[200:-200], tone(16000)[200:-200] / 2, atol=0.015)


def test_long_sound_is_cut_in_a_pause():
    samples = np.ones(200_000, np.float32)
    samples[85_000:88_200] = 0
    first, *others = windows_of(samples, 96_000)
    assert first.nonzero()[0].max() == 84_999
    assert sum(x.sum() for x in (first, *others)) == samples.sum()


def test_bad_sound(tmp_path):
    repo = write_repo(tmp_path / "repo", WHISPER, generation_config=SPEECH)
    generator = Generator.from_pretrained(repo)
    soundfile.write(tmp_path / "empty.wav", np.zeros(0), 8000)
    for audio, options, message in [
        (repo / "config.json", {}, "is not a WAV file"),
        (tmp_path / "empty.wav", {}, "has no samples"),
        (np.float32([np.inf]), {}, "finite floats"),
        (np.zeros(9), {"language": "fr"}, "no language 'fr'; choose among en, de"),
    ]:
        with pytest.raises(Error, match=message):
            generator.transcribe(audio, **options)


@pytest.mark.parametrize(
    ("config", "message"),
    [
        (GPT2 | {"scale_attn_by_inverse_layer_idx": True}, "layer_idx: true is not implemented"),
        (GPT2 | {"architectures": ["GPT2ForTokenClassification"]}, "not ..GPT2LMHeadModel"),
        (LLAMA | {"model_type": "bert"}, "not one that generates text"),
        (LLAMA | {"num_key_value_heads": 3}, "not a divisor of 4"),
        (LLAMA | {"rope_scaling": {"type": "longrope"}}, 'rope_type is "longrope"'),
        (LLAMA | {"rope_parameters": {"partial_rotary_factor": 0.5}}, "is not implemented"),
        (LLAMA | {"model_type": "qwen2", "use_sliding_window": True}, "is not implemented"),
        (LLAMA | {"quantization_config": {"bits": 4}}, "is not implemented"),
        (LLAMA | {"vocab_size": 2**31 - 1, "hidden_size": 2**20}, "too many for this machine"),
    ],
)
def test_a_config_that_is_not_followed(config, message):
    with pytest.raises(Error, match=message):
        from_config(config)


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("model.layers.3.mlp.up_proj.weight", np.ones(1), "unexpected weights: layers.3"),
        ("model.norm.weight", np.ones(63), "wrong shape"),
        ("lm_head.weight", np.ones((263, 64)), "ties lm_head.weight to the embeddings"),
        ("model.embed_tokens.weight", np.full((263, 64), 1e5), "does not fit in 16 bits"),
    ],
)
def test_a_checkpoint_that_does_not_fit(tmp_path, name, value, message):
    weights = random_checkpoint(parse_config(LLAMA)) | {name: value}
    with pytest.raises(Error, match=message):
        from_pretrained(write_repo(tmp_path / "repo", LLAMA, weights), weight_bits=16)


@pytest.mark.parametrize(
    ("files", "prompt", "message"),
    [
        ({"generation_config": {"num_beams": 4}}, "a", "num_beams: 4 is not implemented"),
        ({"tokenizer_config": {"chat_template": "{{ raise_exception('no') }}"}}, "a", "failed: no"),
        ({"tokenizer_config": {"chat_template": "{{ messages.pop() }}"}}, "a", "unsafe"),
        ({}, [{"role": "user", "content": "a"}], "has no chat template"),
        ({}, "a\udc80", "not valid Unicode, at character 1"),
        ({}, [263], "the token 263"),
        ({}, [], "has no tokens"),
        ({}, 1.5, "a prompt is text"),
    ],
)
def test_a_prompt_or_a_setting_that_is_refused(tmp_path, files, prompt, message):
    with pytest.raises(Error, match=message):
        Generator.from_pretrained(write_repo(tmp_path / "repo", GPT2, **files)).generate(prompt)
