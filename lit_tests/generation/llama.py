# Generation with a tiny Llama in 8 bits, which is compiled once.
# REQUIRES: oneflow, host-cpu
# RUN: %pytest %s

import zipfile

import numpy as np
import pytest
from tiny_decoders import LLAMA, TEMPLATE, assert_greedy, eager_logits, write_repo

import oneflow_iree as ofi
from oneflow_iree.checks.compare import MODEL_TOLERANCE, compare
from oneflow_iree.compiler import driver
from oneflow_iree.models.decoders import Generator, from_pretrained
from oneflow_iree.toolchain.target import host_target

IDS = np.random.default_rng(0).integers(256, size=300).tolist()


@pytest.fixture(scope="module")
def repo(tmp_path_factory):
    tokenizer = {"chat_template": TEMPLATE, "bos_token": {"content": "<s>"}}
    return write_repo(tmp_path_factory.mktemp("llama") / "repo", LLAMA, tokenizer_config=tokenizer)


@pytest.fixture(scope="module")
def eager(repo):
    return from_pretrained(repo, weight_bits=8)


@pytest.fixture(scope="module")
def generator(repo):
    generator = Generator.from_pretrained(repo, weight_bits=8)
    generator.save(repo.with_name("llama.ofi"))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(driver, "compile", lambda *_: pytest.fail("it compiled again"))
        yield generator


def finished(generation):
    generation.finish()
    return generation


def test_the_entry_points_give_the_logits_of_one_pass(generator, eager):
    expected, entries = eager_logits(eager, IDS), generator.model.entry_points
    calls = [("decode", 1), ("prefill", 2), ("prefill", 130), ("decode", 131), ("prefill", 299)]
    start = 0
    for name, stop in [*calls, ("decode", 300)]:
        logits = entries[name](np.int64([IDS[start:stop]]), np.zeros(stop, np.int8))
        assert compare(logits[0, 0], expected[stop - 1], MODEL_TOLERANCE).problem is None
        start = stop
    with pytest.raises(ofi.Error, match="total <= 300"):
        entries["decode"](np.int64([[1]]), np.zeros(301, np.int8))


@pytest.mark.parametrize("length", [257, 1, 9, 280])
def test_greedy_tokens_at_any_length_of_prompt(generator, eager, length):
    generation = finished(generator.generate(IDS[:length], max_tokens=12))
    assert (len(generation.tokens), generation.stop_reason) == (12, "max tokens")
    assert_greedy(eager, IDS[:length], generation.tokens)


def test_the_context_is_the_limit(generator):
    generation = finished(generator.generate(IDS[:298]))
    assert (len(generation.tokens), generation.stop_reason) == (3, "context")
    with pytest.raises(ofi.Error, match="the prompt has 301 tokens, but the context holds 300"):
        generator.generate([*IDS, 1])


def test_a_stop_token_ends_it_and_has_no_text(generator):
    tokens = finished(generator.generate(IDS[:5], max_tokens=20)).tokens
    stop = list(dict.fromkeys(tokens))[1]
    generator.recipe.stop_tokens.append(stop)
    generation = finished(generator.generate(IDS[:5], max_tokens=20))
    generator.recipe.stop_tokens.pop()
    assert generation.tokens == tokens[: tokens.index(stop) + 1]
    assert generation.stop_reason == "stop token"
    shorter = generator.generate(IDS[:5], max_tokens=tokens.index(stop))
    assert generation.finish() == shorter.finish()


def test_a_seed_repeats_a_sample(generator):
    first, again, other = (
        finished(generator.generate("a", max_tokens=16, temperature=1.5, top_p=0.9, seed=x)).tokens
        for x in (1, 1, 2)
    )
    assert first == again != other


def test_a_later_generation_ends_an_earlier_one(generator):
    first = generator.generate("a", max_tokens=99, temperature=9)
    next(first)
    generator.generate("b", max_tokens=1).finish()
    with pytest.raises(ofi.Error, match="has replaced its key-value cache"):
        first.finish()


def test_each_weight_is_held_once_and_in_8_bits(generator, eager, repo):
    matrices = [x.numpy() for x in eager.state_dict().values() if x.ndim == 2]
    with zipfile.ZipFile(repo.with_name("llama.ofi")) as bundle:
        stored = [bundle.read(x) for x in bundle.namelist() if x.startswith("weights/")]
    assert [stored.count(x.tobytes()) for x in matrices] == [1] * len(matrices)
    # Beside them are vectors, the two rotary tables and the empty cache.
    assert sum(len(x) > 1100 for x in stored) == len(matrices) + 3
    if host_target().vector_unit:
        loaded = generator.model._first.executable._parameters.values()
        panels = [x for x in loaded if x.ndim in (2, 3) and x.shape[-1] > 1]
        assert [x.dtype.name for x in panels] == ["int8"] * len(matrices)


@pytest.mark.skipif(not host_target().vector_unit, reason="this CPU gets no kernels")
def test_a_token_copies_neither_the_cache_nor_its_new_keys(generator):
    conventions = generator.model._first.executable._conventions
    assert [len(conventions[x].in_place) for x in ("prefill", "decode")] == [3, 3]
    decode = generator.model.mlir("linalg").partition("@decode")[2]
    assert "tensor<1x?x64x" not in decode
    assert "optimization_barrier %true" not in decode  # the mark of a forced copy


def test_the_command_streams_from_a_bundle(cli, generator, repo):
    line = f"generate {repo.with_name('llama.ofi')} --max-tokens 40 --temperature 5 --prompt é"
    expected = finished(generator.generate("é", max_tokens=40, temperature=5))
    assert cli(line).stdout == expected.finish() + "\n"
    found = cli(f"{line} --json").json
    assert (found["tokens"], found["text"]) == (expected.tokens, expected.finish())
    text = generator.tokenizer.decode(found["prompt_tokens"], skip_special_tokens=False)
    assert text == "<s>[user]é[assistant]"


def test_settings_of_each_format(generator, request, tmp_path):
    sample = request.path.with_name("Inputs") / "generation_format_1.json"
    model, own = generator.model, dict(generator.model.attachments)
    for name, version in (("old.ofi", b'"version": 1'), ("new.ofi", b'"version": 99')):
        model.attachments["generation.json"] = sample.read_bytes().replace(b'"version": 1', version)
        model.save(tmp_path / name)
    model.attachments = own
    generation = finished(Generator.load(tmp_path / "old.ofi").generate("a", max_tokens=1))
    assert generation.prompt_tokens == [256, 64]
    assert generation.tokens == finished(generator.generate([256, 64], max_tokens=1)).tokens
    with pytest.raises(ofi.Error, match="99"):
        Generator.load(tmp_path / "new.ofi")


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("", "give --prompt TEXT"),
        ("a.wav", "takes --prompt, and no WAV file"),
        ("--prompt a --system b --raw", "--system goes into the chat template"),
        ("--prompt a --top-p 0", "top-p must be above 0"),
        ("--prompt a --temperature nan", "the temperature must be"),
        ("--prompt a --context 301", "context can be 16 to 300 tokens"),
        (f"--prompt {'a' * 17} --context 16 --raw -o a.ofi", "has 17 tokens"),
        ("--prompt a --language de", "takes --prompt, and no --language"),
        ("-o a.zip", "must end in .ofi"),
    ],
)
def test_bad_input_is_refused_before_compiling(cli, repo, flags, message, tmp_path):
    ended = cli(f"generate hf:{repo} {flags}")
    assert (ended.status, ended.stdout, list(tmp_path.iterdir())) == (2, "", [])
    assert message in ended.stderr
    assert "Building" not in ended.stderr
