"""Generates text with a compiled decoder. From a bundle, it needs no OneFlow."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property
from numbers import Integral
from typing import Any, TypeAlias

import msgspec
import numpy as np

from oneflow_iree import compiler
from oneflow_iree.frontend.framework import require_oneflow
from oneflow_iree.ir.types import FLOAT32, INT8, INT64, Array
from oneflow_iree.models.decoders.audio import read_audio, windows_of
from oneflow_iree.models.decoders.building import check_options, with_checkpoint
from oneflow_iree.models.decoders.config import parse_config
from oneflow_iree.models.decoders.entry_points import generation_graph
from oneflow_iree.models.decoders.recipe import FORMAT_VERSION, Recipe, Speech, read_recipe
from oneflow_iree.models.decoders.sampling import Sampler
from oneflow_iree.models.decoders.text import chat_text, encoded, parse_tokenizer, pieces_of
from oneflow_iree.models.repositories import Repository
from oneflow_iree.models.weight_files import read_repository
from oneflow_iree.support.errors import Error
from oneflow_iree.support.files import PathName, check_version, read_bytes
from oneflow_iree.support.process import renew_in_forks

Prompt: TypeAlias = "str | Sequence[int] | Sequence[Mapping[str, Any]]"

USUAL_CONTEXT = 2048
_TOKENIZER, _RECIPE = "tokenizer.json", "generation.json"
_TOKENS_OF_A_PREFILL = 256
"""A longer prompt goes in parts, which bounds a call's memory and its attention to masked keys."""


class Generation:
    """Iterating gives the text in pieces, as the model makes them."""

    def __init__(self, write: Callable[[Generation], Iterator[str]]) -> None:
        self.prompt_tokens: list[int] = []
        self.tokens: list[int] = []
        """The new ids so far, with the stop token if there was one."""
        self.stop_reason: str | None = None
        """At the end: "stop token", "max tokens" or "context"."""
        self._pieces, self._text = write(self), ""

    def __iter__(self) -> Generation:
        return self

    def __next__(self) -> str:
        self._text += (piece := next(self._pieces))
        return piece

    def finish(self) -> str:
        """Runs to the end, and gives the whole text."""
        for _ in self:
            pass
        return self._text


class Generator:
    """It has one key-value cache. So once a generation has begun, an earlier one cannot go on."""

    def __init__(
        self, recipe: Recipe, tokenizer: bytes, make_model: Callable[[], compiler.CompiledModel]
    ) -> None:
        self.recipe, self.tokenizer = recipe, parse_tokenizer(tokenizer)
        self._attachments = {_TOKENIZER: tokenizer, _RECIPE: msgspec.json.encode(recipe)}
        self._make_model = make_model
        self._owner: object = None
        self._lock = threading.Lock()
        renew_in_forks(self)

    def renew_after_fork(self) -> None:
        self._lock = threading.Lock()

    @classmethod
    def from_pretrained(
        cls, source: PathName, *, weight_bits: int = 32, context: int | None = None, **options: Any
    ) -> Generator:
        """For a Hugging Face repo or a folder. It compiles at its first use, with `options`."""
        require_oneflow()
        repository = Repository.named(os.fspath(source))
        config = parse_config(repository.config)
        size = min(config.decoder.positions, USUAL_CONTEXT) if context is None else context
        check_options(config, weight_bits, size, needs_cache=True)

        def make_model() -> compiler.CompiledModel:
            decoder = with_checkpoint(config, read_repository(repository), weight_bits, size)
            graph = generation_graph(decoder)
            del decoder
            return compiler.compile(graph, **options)

        tokenizer = read_bytes(repository.file(_TOKENIZER))
        return cls(read_recipe(repository, config, size), tokenizer, make_model)

    @classmethod
    def load(cls, path: PathName, **options: Any) -> Generator:
        """Open a bundle that `save` wrote. `options` are those of `oneflow_iree.load`."""
        model = compiler.load(path, **options)
        if not {_TOKENIZER, _RECIPE} <= model.attachments.keys():
            raise Error(f"'{path}' is not a bundle for generation; write one with generate -o")
        try:
            stored = msgspec.json.decode(model.attachments[_RECIPE], type=dict)
            check_version(path, stored.get("version"), FORMAT_VERSION)
            recipe = msgspec.convert(stored, Recipe)
        except msgspec.DecodeError as error:
            raise Error(f"'{path}' has a damaged {_RECIPE}: {error}") from error
        return cls(recipe, model.attachments[_TOKENIZER], lambda: model)

    @cached_property
    def model(self) -> compiler.CompiledModel:
        """Its entry points are `prefill`, `decode` and, for Whisper, `encode`."""
        model = self._make_model()
        model.attachments |= self._attachments
        return model

    def save(self, path: PathName) -> None:
        """Write a bundle. The cache is emptied first, so that it holds nothing of a prompt."""
        with self._lock:
            self._owner = None
            self.model.reset()
            self.model.save(path)

    def generate(
        self,
        prompt: Prompt,
        *,
        max_tokens: int | None = None,
        chat: bool = True,
        temperature: float | None = None,
        top_p: float | None = None,
        seed: int = 0,
    ) -> Generation:
        """`prompt` is text, a chat's messages or token ids.

        If the model has a chat template, text is a user's message, unless `chat` is false.
        """
        if self.recipe.speech:
            raise Error("this model takes sound, and not a prompt")
        _check_count(max_tokens)
        ids, sampler = self._prompt_tokens(prompt, chat), Sampler(temperature, top_p, seed)

        def write(generation: Generation) -> Iterator[str]:
            self._begin(generation)
            tokens = self._tokens(generation, ids, sampler, max_tokens)
            yield from pieces_of(self.tokenizer, ids, tokens)

        generation = Generation(write)
        generation.prompt_tokens += ids
        return generation

    def transcribe(
        self,
        audio: PathName | Array,
        *,
        language: str | None = None,
        task: str | None = None,
        max_tokens: int | None = None,
        temperature: float | None = None,
        top_p: float | None = None,
        seed: int = 0,
    ) -> Generation:
        """`audio` is a WAV file, or samples of one channel at 16 kHz."""
        if not (speech := self.recipe.speech):
            raise Error("this model takes a prompt, and not sound")
        _check_count(max_tokens)
        samples = read_audio(audio) if isinstance(audio, str | os.PathLike) else np.asarray(audio)
        if samples.ndim != 1 or samples.dtype.kind != "f" or not np.isfinite(samples).all():
            raise Error("the sound must be one row of finite floats")
        if not samples.size:
            raise Error("the sound has no samples")
        language, task = language or speech.language, task or speech.task
        _check_choice("language", language, [*speech.languages] or ["en"])
        _check_choice("task", task, [*speech.tasks] or ["transcribe"])
        sampler = Sampler(temperature, top_p, seed)

        def write(generation: Generation) -> Iterator[str]:
            self._begin(generation)
            ids, has_text = generation.prompt_tokens, False
            for window in windows_of(samples.astype(FLOAT32), speech.window):
                self._call(generation, "encode", window[None])
                ids += [] if ids else self._speech_prompt(generation, speech, language, task)
                tokens = self._tokens(generation, ids, sampler, max_tokens)
                words = (x for x in tokens if x < speech.no_timestamps)
                for piece in pieces_of(self.tokenizer, [], words):
                    if shown := piece if has_text else piece.lstrip():
                        has_text = True
                        yield shown
                if generation.stop_reason == "max tokens":
                    return

        return Generation(write)

    def _prompt_tokens(self, prompt: Prompt, chat: bool) -> list[int]:
        recipe = self.recipe
        if isinstance(prompt, str) and not (chat and recipe.chat_template):
            ids = encoded(self.tokenizer, prompt, add_special_tokens=True) or recipe.first_tokens
        else:
            is_list = isinstance(prompt, list | tuple | np.ndarray)
            items: list[Any] = list(prompt) if is_list else [{"role": "user", "content": prompt}]
            if all(isinstance(x, Integral) for x in items):
                ids = list(map(int, items))
            elif (is_list or isinstance(prompt, str)) and all(
                isinstance(x, Mapping) for x in items
            ):
                ids = encoded(self.tokenizer, chat_text(recipe, items), add_special_tokens=False)
            else:
                raise Error("a prompt is text, a list of messages or a list of token ids")
        if not ids:
            raise Error("the prompt has no tokens")
        if len(ids) > recipe.context:
            raise Error(
                f"the prompt has {len(ids)} tokens, but the context holds {recipe.context}; "
                "shorten it, or compile the model with a larger context if it allows one"
            )
        if outside := [x for x in ids if not 0 <= x < recipe.vocab_size]:
            raise Error(f"the prompt has the token {outside[0]}, which the model does not know")
        return ids

    def _speech_prompt(
        self, generation: Generation, speech: Speech, language: str | None, task: str
    ) -> list[int]:
        if not speech.languages:
            return [speech.start, speech.no_timestamps]
        if language is None:
            logits, known = self._logits(generation, [speech.start], 0), speech.languages
            language = max(known, key=lambda name: float(logits[known[name]]))
        return [speech.start, speech.languages[language], speech.tasks[task], speech.no_timestamps]

    def _tokens(
        self, generation: Generation, prompt: list[int], sampler: Sampler, most: int | None
    ) -> Iterator[int]:
        """Those that follow the prompt, but for a stop token."""
        recipe, ids, cached = self.recipe, list(prompt), 0
        suppressed = np.array(recipe.suppressed, INT64)
        while len(generation.tokens) != most and len(ids) <= recipe.context:
            logits = self._logits(generation, ids, cached)
            if (penalty := recipe.repetition_penalty) != 1:
                seen = logits[ids]
                logits[ids] = np.where(seen < 0, seen * penalty, seen / penalty)
            logits[suppressed] = -np.inf
            if not cached:
                logits[recipe.suppressed_at_first] = -np.inf
            cached = len(ids)
            ids.append(token := sampler(logits))
            generation.tokens.append(token)
            if token in recipe.stop_tokens:
                generation.stop_reason = "stop token"
                return
            yield token
        generation.stop_reason = "max tokens" if len(generation.tokens) == most else "context"

    def _logits(self, generation: Generation, ids: list[int], cached: int) -> Array:
        for start in range(cached, len(ids), _TOKENS_OF_A_PREFILL):
            part = np.array([ids[start : start + _TOKENS_OF_A_PREFILL]], INT64)
            entry = "decode" if part.size == 1 else "prefill"
            logits = self._call(generation, entry, part, np.zeros(start + part.size, INT8))
        return logits.reshape(-1)

    def _begin(self, generation: Generation) -> None:
        with self._lock:
            self._owner = generation

    def _call(self, generation: Generation, entry: str, *inputs: Array) -> Array:
        with self._lock:
            if self._owner is not generation:
                raise Error(
                    "this generation cannot go on, since a later one or a save has replaced its "
                    "key-value cache; give each thread or stream a Generator of its own"
                )
            result: Array = self.model.entry_points[entry](*inputs)
        return result


def _check_count(max_tokens: object) -> None:
    if max_tokens is not None and not (isinstance(max_tokens, Integral) and int(max_tokens) >= 0):
        raise Error(f"max_tokens must be a whole number from 0 up, not {max_tokens!r}")


def _check_choice(name: str, value: str | None, choices: Sequence[str]) -> None:
    if value is not None and value not in choices:
        raise Error(f"this model has no {name} {value!r}; choose among {', '.join(choices)}")
