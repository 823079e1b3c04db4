"""Reads single values from a config.json, and refuses those of the wrong kind by name."""

from __future__ import annotations

import json
import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

from oneflow_iree.models.transformers.families import FAMILIES, Family, Head
from oneflow_iree.support.errors import Diagnostic, Error

_IN_EVERY_FAMILY = ("hidden_size", "num_attention_heads", "num_hidden_layers")
"""transformers ignores BERT's other names in a family that has its own for them."""


@dataclass(frozen=True)
class Settings:
    """Names are BERT's, whatever the family calls them."""

    values: Mapping[str, Any]
    family: Family

    @classmethod
    def of(cls, values: Mapping[str, Any]) -> Settings:
        model_type = values.get("model_type")
        if not isinstance(model_type, str) or model_type not in FAMILIES:
            classes = values.get("architectures")
            raise Error(
                f"unknown architecture: the config has model_type {_shown(model_type)}"
                f"{f' and architectures {_shown(classes)}' if classes else ''}, "
                f"and the known types are {', '.join(FAMILIES)}"
            )
        family = FAMILIES[model_type]
        unimplemented = [
            Diagnostic(f"the config's {key}: {_shown(values[key])} is not implemented")
            for key, implemented in family.only.items()
            if values.get(key) not in (None, implemented)
        ]
        if unimplemented:
            raise Error(unimplemented)
        return cls(values, family)

    def architecture(self) -> tuple[str, Head]:
        """The name of the class in transformers, and its head."""
        known = {self.family.class_prefix + rest: x for rest, x in self.family.heads.items()}
        names = self.values.get("architectures") or [f"{self.family.class_prefix}Model"]
        for name, head in known.items():
            if names == [name]:
                return name, head
        raise Error(f"unknown architecture {_shown(names)}: the known ones are {', '.join(known)}")

    def has(self, name: str) -> bool:
        return name in self.family.defaults

    def key(self, name: str) -> str:
        own = self.family.spellings.get(name, name)
        if name not in _IN_EVERY_FAMILY or name not in self.values:
            return own
        if own != name and self.values.get(own, self.values[name]) != self.values[name]:
            raise Error(
                f"the config's {own} is {_shown(self.values[own])} but its {name} is "
                f"{_shown(self.values[name])}, and they name one setting; remove the wrong one"
            )
        return own if own in self.values else name

    def get(self, name: str) -> Any:
        if name in self.family.constants:
            return self.family.constants[name]
        return self.values.get(self.key(name), self.family.defaults.get(name))

    def count(self, name: str, least: int = 1, most: int = 2**31 - 1) -> int:
        value = self.get(name)
        if type(value) is not int or value < least:
            raise self.refusal(name, f"a whole number from {least} up")
        if value > most:
            raise self.refusal(name, f"at most {most:,}")
        return value

    def token(self, name: str, *, is_needed: bool) -> int | None:
        value, limit = self.get(name), self.count("vocab_size")
        if type(value) is int and 0 <= value < limit:
            return value
        if is_needed:
            raise self.refusal(name, f"a token id below {limit}")
        return None

    def epsilon(self, name: str) -> float:
        value = self.get(name)
        if type(value) not in (int, float) or not 0 <= value < math.inf:
            raise self.refusal(name, "a number from 0 up")
        return float(value)

    def choice(self, name: str, choices: Collection[str]) -> str:
        value = self.get(name)
        if not isinstance(value, str) or value not in choices:
            raise self.refusal(name, f"one of {', '.join(choices)}")
        return value

    def refusal(self, name: str, wanted: str) -> Error:
        return Error(f"the config's {self.key(name)} is {_shown(self.get(name))}, not {wanted}")


def _shown(value: Any) -> str:
    return json.dumps(value, default=repr)
