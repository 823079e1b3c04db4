"""The numbers that options take. Each function is a `type` for argparse."""

from __future__ import annotations

import math
from argparse import ArgumentTypeError
from contextlib import suppress


def whole_number(text: str, least: int = 0) -> int:
    if not text.isdecimal() or int(text) < least:
        raise ArgumentTypeError(f"'{text}' is not a whole number from {least} up")
    return int(text)


def count(text: str) -> int:
    return whole_number(text, least=1)


def seconds(text: str) -> float:
    with suppress(ValueError):
        if 0 < float(text) < math.inf:
            return float(text)
    raise ArgumentTypeError(f"'{text}' is not a positive number of seconds")
