"""Reads single values of a published JSON file, such as config.json."""

from __future__ import annotations

import json
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

from oneflow_iree.support.errors import Diagnostic, Error

MOST_LAYERS = 1000
_ACTIVATIONS = {
    **dict.fromkeys(("gelu", "gelu_python"), "gelu"),
    **dict.fromkeys(("gelu_new", "gelu_fast", "gelu_pytorch_tanh"), "tanh_gelu"),
    **dict.fromkeys(("silu", "swish"), "silu"),
    "relu": "relu",
}


@dataclass(frozen=True)
class Settings:
    """A wrong value is refused by its key."""

    values: Mapping[str, Any]
    owner: str = "the config"

    def key(self, name: str) -> str:
        """What the file calls it."""
        return name

    def get(self, key: str, default: Any = None) -> Any:
        return default if self.values.get(key) is None else self.values[key]

    def count(
        self, key: str, default: int | None = None, *, least: int = 1, most: int = 2**31 - 1
    ) -> int:
        value = self.get(key, default)
        if type(value) is not int or value < least:
            raise self.refusal(key, f"a whole number from {least} up")
        if value > most:
            raise self.refusal(key, f"at most {most:,}")
        return value

    def number(self, key: str, default: float | None = None) -> float:
        value = self.get(key, default)
        if type(value) not in (int, float) or not 0 < value < 1e30:
            raise self.refusal(key, "a positive number")
        return float(value)

    def flag(self, key: str, default: bool | None = None) -> bool:
        if not isinstance(value := self.get(key, default), bool):
            raise self.refusal(key, "true or false")
        return value

    def choice(self, key: str, choices: Collection[str], default: str | None = None) -> str:
        if not isinstance(value := self.get(key, default), str) or value not in choices:
            raise self.refusal(key, f"one of {', '.join(choices)}")
        return value

    def activation(self, key: str, default: str | None = None) -> str:
        return _ACTIVATIONS[self.choice(key, _ACTIVATIONS, default)]

    def divisor(self, key: str, of: int, default: int | None = None) -> int:
        if of % (value := self.count(key, default)):
            raise self.refusal(key, f"a divisor of {of}")
        return value

    def tokens(self, key: str, vocab_size: int) -> list[int]:
        """One id or a list of them. As in transformers, those past the vocabulary never occur."""
        value = self.get(key, [])
        ids = value if isinstance(value, list) else [value]
        if not all(type(x) is int and x >= 0 for x in ids):
            raise self.refusal(key, "token ids")
        return [x for x in ids if x < vocab_size]

    def only(self, implemented: Mapping[str, Any]) -> None:
        """For options that change the results, with the one value of each that we follow."""
        if problems := [
            Diagnostic(f"{self.owner}'s {key}: {shown(self.values[key])} is not implemented")
            for key, value in implemented.items()
            if self.values.get(key) not in (None, value)
        ]:
            raise Error(problems)

    def refusal(self, key: str, wanted: str) -> Error:
        return Error(f"{self.owner}'s {self.key(key)} is {shown(self.get(key))}, not {wanted}")


def shown(value: Any) -> str:
    return json.dumps(value, default=repr)[:200]
