"""From a prompt to tokens, and from tokens back to text."""

from __future__ import annotations

import json
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NoReturn

from tokenizers import Tokenizer
from tokenizers.decoders import DecodeStream

from oneflow_iree.models.decoders.recipe import Recipe
from oneflow_iree.support.errors import Error

_UNFINISHED = "\N{REPLACEMENT CHARACTER}"


def parse_tokenizer(content: bytes) -> Tokenizer:
    try:
        tokenizer = Tokenizer.from_buffer(content)
    except ValueError as error:
        raise Error(f"cannot read tokenizer.json: {error}") from error
    tokenizer.no_truncation()
    tokenizer.no_padding()
    return tokenizer


def encoded(tokenizer: Tokenizer, text: str, *, add_special_tokens: bool) -> list[int]:
    try:
        text.encode()
    except UnicodeEncodeError as error:
        raise Error(f"the prompt is not valid Unicode, at character {error.start}") from None
    return list(tokenizer.encode(text, add_special_tokens=add_special_tokens).ids)


def chat_text(recipe: Recipe, messages: Sequence[Mapping[str, Any]]) -> str:
    """It ends where the assistant's answer begins. A template is a stranger's code."""
    from jinja2.sandbox import ImmutableSandboxedEnvironment

    def refuse(message: str) -> NoReturn:
        raise ValueError(message)

    if recipe.chat_template is None:
        raise Error("this model has no chat template, so it takes plain text and not messages")
    sandbox = ImmutableSandboxedEnvironment(
        trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols"]
    )
    # Templates expect these. jinja2's own `tojson` escapes for HTML.
    sandbox.globals |= {"raise_exception": refuse, "strftime_now": time.strftime}
    sandbox.filters["tojson"] = lambda x, **given: json.dumps(x, **{"ensure_ascii": False} | given)
    given = {"messages": messages, "add_generation_prompt": True, "tools": None, "documents": None}
    try:
        return sandbox.from_string(recipe.chat_template).render(recipe.special_tokens | given)
    except Exception as error:  # A template can raise anything.
        raise Error(f"the model's chat template failed: {error}") from error


def pieces_of(tokenizer: Tokenizer, prompt: Sequence[int], tokens: Iterable[int]) -> Iterator[str]:
    """The text that `tokens` add, as they come. A piece never ends inside a character."""
    # Some tokenizers drop the space at the start of a text, so the prompt must go first.
    ids = list(prompt) if not tokenizer.decode(prompt).endswith(_UNFINISHED) else []
    stream, shown = DecodeStream(ids=ids, skip_special_tokens=True), tokenizer.decode(ids)
    for token in tokens:
        ids.append(token)
        if piece := _step(stream, tokenizer, token):
            shown += piece
            yield piece
    # The last tokens may have whole characters in front of a part of one.
    whole = tokenizer.decode(ids).rstrip(_UNFINISHED)
    if whole.startswith(shown) and whole != shown:
        yield whole[len(shown) :]


def _step(stream: DecodeStream, tokenizer: Tokenizer, token: int) -> str | None:
    try:
        piece: str | None = stream.step(tokenizer, token)
    except Exception as error:  # The library has no class of its own.
        raise Error(f"the tokenizer cannot decode the token {token} here: {error}") from error
    return piece
