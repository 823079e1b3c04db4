"""Refuses MLIR text that is too deep or too long once its aliases are expanded.

MLIR's parser and printer recurse, and so does our reader.
"""

from __future__ import annotations

import re
from dataclasses import dataclass

from oneflow_iree.ir.oneflow_spelling import STRING
from oneflow_iree.support.errors import Error, Source

_DEEPEST = 100
_MOST_GROWTH, _FREE_CHARACTERS = 20, 1_000_000
_TOKEN = re.compile(
    r'(?P<op>"(?:func\.func|builtin\.module)"(?=\s*\()|(?<![\w@.$])(?:func\.func|module)\b)'
    rf"|{STRING}|//.*|->"
    r"|(?P<alias>[#!][\w.$-]+)(?P<definition>(?:\s|//.*\n)*=)?"
    r"|(?P<opening>[(\[{<])|(?P<closing>[)\]}>])"
)
_OPENING = {")": "(", "]": "[", "}": "{", ">": "<"}


@dataclass
class _Alias:
    """Its depth and length, with the aliases in it expanded."""

    start: int
    depth: int = 0
    length: int = 0


def check_nesting(text: str, file: str) -> None:
    brackets: list[str] = []
    aliases: dict[str, _Alias] = {}
    current, added = _Alias(0), 0
    for match in _TOKEN.finditer(text):
        used = None
        if match["opening"]:
            brackets.append(match[0])
        elif match["closing"]:
            _close(brackets, match[0])
        elif not brackets and (match["op"] or match["definition"]):
            current.length += match.start() - current.start
            current = _Alias(match.end())
            if match["definition"]:
                aliases[match["alias"]] = current
        elif used := aliases.get(match["alias"]):
            added += used.length
            current.length += used.length
        current.depth = max(current.depth, len(brackets) + (used.depth if used else 0))
        if current.depth > _DEEPEST:
            through = ", through aliases" if used else ""
            message = f"brackets are nested more than {_DEEPEST} deep{through}"
            raise Error(message, place_of(match, file))
        if added > _MOST_GROWTH * len(text) + _FREE_CHARACTERS:
            message = f"its aliases expand to more than {_MOST_GROWTH} times the text"
            raise Error(message, place_of(match, file))


def place_of(match: re.Match[str], file: str) -> Source:
    return Source(file, match.string.count("\n", 0, match.start()) + 1)


def _close(brackets: list[str], closing: str) -> None:
    """In an affine set, < and > compare."""
    while closing != ">" and brackets[-1:] == ["<"]:
        brackets.pop()
    if brackets[-1:] == [_OPENING[closing]]:
        brackets.pop()
