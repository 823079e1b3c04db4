"""Finds the tests that use `@autotest` in a checkout, without importing them."""

from __future__ import annotations

import ast
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path

from oneflow_iree.support.errors import Error

_FOLDER = Path("python", "oneflow", "test", "modules")


@dataclass(frozen=True)
class Test:
    file: Path
    suite: str
    method: str

    def __str__(self) -> str:
        return f"{self.file.stem}.{self.suite}.{self.method}"


def find_tests(checkout: Path, patterns: Sequence[str]) -> list[Test]:
    """A pattern matches a file's stem, or a test's whole name."""
    files = sorted((checkout / _FOLDER).absolute().glob("test_*.py"))
    if not (tests := [test for file in files for test in _tests_in(file)]):
        raise Error(f"{checkout} is no checkout of OneFlow: {_FOLDER} has no @autotest test")
    chosen = set() if patterns else set(tests)
    for pattern in patterns:
        found = {x for x in tests if any(fnmatchcase(y, pattern) for y in (x.file.stem, str(x)))}
        if not found:
            raise Error(f"no @autotest test matches '{pattern}'")
        chosen |= found
    return [test for test in tests if test in chosen]


def _tests_in(file: Path) -> Iterator[Test]:
    if b"@autotest" not in (text := file.read_bytes()):
        return
    try:
        body = ast.parse(text).body
    except SyntaxError as error:
        raise Error(f"cannot parse {file}: {error}") from None
    helpers = {x.name: _names_in(x) for x in body if isinstance(x, ast.FunctionDef)}
    users = {"autotest"}
    while more := {name for name, used in helpers.items() if used & users} - users:
        users |= more
    suites = {
        x.name: x for x in body if isinstance(x, ast.ClassDef)
    }  # A later one hides the first.
    for suite in suites.values():
        methods = {x.name: x for x in suite.body if isinstance(x, ast.FunctionDef)}
        for name, method in methods.items():
            if name.startswith("test") and _names_in(method) & users:
                yield Test(file, suite.name, name)


def _names_in(node: ast.AST) -> set[str]:
    return {x.id for x in ast.walk(node) if isinstance(x, ast.Name)}
