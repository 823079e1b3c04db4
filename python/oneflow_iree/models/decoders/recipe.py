"""All that generation needs of a repo beside its model and its tokenizer. A bundle stores it."""

from __future__ import annotations

from typing import Any

import msgspec

from oneflow_iree.models.decoders import audio
from oneflow_iree.models.decoders.config import Config
from oneflow_iree.models.repositories import AbsentFileError, Repository, read_json
from oneflow_iree.models.settings import Settings
from oneflow_iree.support.errors import Error
from oneflow_iree.support.files import decode_text, read_bytes

FORMAT_VERSION = 1

_PLAIN_SEARCH = {
    **dict.fromkeys(("num_beams", "encoder_repetition_penalty", "guidance_scale"), 1),
    **dict.fromkeys(("min_length", "min_new_tokens", "no_repeat_ngram_size"), 0),
    **dict.fromkeys(("encoder_no_repeat_ngram_size", "penalty_alpha"), 0),
    **dict.fromkeys(("bad_words_ids", "force_words_ids", "sequence_bias", "stop_strings"), ()),
    **dict.fromkeys(("forced_bos_token_id", "forced_eos_token_id", "dola_layers")),
    **dict.fromkeys(("exponential_decay_length_penalty", "watermarking_config")),
    **dict.fromkeys(("return_timestamps", "token_healing"), False),
}
"""The settings of transformers that would change even a greedy choice."""


class Speech(msgspec.Struct, frozen=True):
    """A transcript's prompt is `start`, a language, a task and `no_timestamps`."""

    window: int
    """In samples."""
    start: int
    no_timestamps: int
    languages: dict[str, int]
    """Empty if the model knows only English. It then has no tasks either."""
    tasks: dict[str, int]
    language: str | None
    task: str


class Recipe(msgspec.Struct, frozen=True):
    version: int
    vocab_size: int
    context: int
    first_tokens: list[int]
    """What stands for an empty prompt."""
    stop_tokens: list[int]
    suppressed: list[int]
    suppressed_at_first: list[int]
    repetition_penalty: float
    chat_template: str | None
    special_tokens: dict[str, str]
    """Under the names that a template has for them."""
    speech: Speech | None


def read_recipe(repository: Repository, config: Config, context: int) -> Recipe:
    own = _optional(repository, "generation_config.json")
    settings = Settings(own, "generation_config.json") if own else Settings(repository.config)
    settings.only({key: [] if x == () else x for key, x in _PLAIN_SEARCH.items()})
    tokenizer = _optional(repository, "tokenizer_config.json")
    named = _optional(repository, "special_tokens_map.json") | tokenizer
    texts = {key: x.get("content") if isinstance(x, dict) else x for key, x in named.items()}
    return Recipe(
        FORMAT_VERSION,
        config.vocab_size,
        context,
        settings.tokens("bos_token_id", config.vocab_size)[:1],
        settings.tokens("eos_token_id", config.vocab_size),
        settings.tokens("suppress_tokens", config.vocab_size),
        settings.tokens("begin_suppress_tokens", config.vocab_size),
        settings.number("repetition_penalty", 1),
        _chat_template(repository, tokenizer),
        {key: x for key, x in texts.items() if key.endswith("_token") and isinstance(x, str)},
        _speech(repository, config, settings) if config.encoder else None,
    )


def _optional(repository: Repository, name: str) -> dict[str, Any]:
    try:
        return read_json(repository.file(name))
    except AbsentFileError:
        return {}


def _chat_template(repository: Repository, tokenizer: dict[str, Any]) -> str | None:
    try:
        path = repository.file("chat_template.jinja")
    except AbsentFileError:
        template = tokenizer.get("chat_template")
    else:
        return decode_text(read_bytes(path), path)
    if isinstance(template, list):
        named = (x for x in template if isinstance(x, dict) and x.get("name") == "default")
        template = next(named, {}).get("template", template)
    if template is None or isinstance(template, str):
        return template or None
    raise Error("tokenizer_config.json's chat_template is neither text nor a list with a default")


def _speech(repository: Repository, config: Config, settings: Settings) -> Speech:
    assert config.encoder
    window = config.encoder.positions * audio.SAMPLES_OF_A_POSITION
    Settings(_optional(repository, name := "preprocessor_config.json"), name).only(
        {"sampling_rate": audio.SAMPLE_RATE, "n_fft": audio.FRAME, "hop_length": audio.HOP}
        | {"n_samples": window, "feature_size": config.mel_bins, "dither": 0, "padding_value": 0}
    )

    def token(holder: Settings, key: str) -> int:
        if len(ids := holder.tokens(key, config.vocab_size)) != 1:
            raise holder.refusal(key, f"a token id below {config.vocab_size}")
        return ids[0]

    def table(key: str) -> dict[str, int]:
        if not isinstance(found := settings.get(key, {}), dict):
            raise settings.refusal(key, "an object")
        return {x.strip("<|>"): token(Settings(found, key), x) for x in found}

    def default(key: str, choices: dict[str, int]) -> str | None:
        """Older repos name it only by its token, among those that they force."""
        pairs = settings.get("forced_decoder_ids", [])
        if not isinstance(pairs, list) or not all(isinstance(x, list) and x for x in pairs):
            raise settings.refusal("forced_decoder_ids", "a list of places and ids")
        forced = (name for name, x in choices.items() if x in [pair[-1] for pair in pairs])
        name = settings.get(key, next(forced, None))
        return None if name is None else str(name).strip("<|>")

    is_multilingual = settings.flag("is_multilingual", True)
    languages, tasks = (table(f"{x}_to_id") if is_multilingual else {} for x in ("lang", "task"))
    if is_multilingual and not (languages and tasks):
        raise Error(f"{settings.owner} lacks lang_to_id or task_to_id, which Whisper needs")
    return Speech(
        window,
        token(settings, "decoder_start_token_id"),
        token(settings, "no_timestamps_token_id"),
        languages,
        tasks,
        default("language", languages),
        default("task", tasks) or "transcribe",
    )
