# RUN: %pytest %s
"""What the docs quote exists: each command parses, and each excerpt is in the sources."""

import re
import textwrap

import pytest
from blocks import ROOT, blocks, lines_of, pages_with

from oneflow_iree.cli.main import parse


@pytest.mark.parametrize("page", pages_with("sh"))
def test_commands_parse_and_their_files_exist(page):
    for words in lines_of(page):
        if words[0] == "oneflow-iree":
            assert parse(words[1:]).command == words[1]
        for word in words:
            assert (
                not re.match(r"(tools|lit_tests|examples|benchmarks)/", word)
                or (ROOT / word).exists()
            )


def test_excerpts_are_in_the_sources():
    files = [
        *ROOT.glob("python/**/*.py"),
        *ROOT.glob("lit_tests/near_misses/*.py"),
    ]
    lines = {line.strip() for path in files for line in path.read_text().splitlines()}
    for text in (
        *blocks("fuzzing", "python"),
        blocks("writing-a-test", "python")[1],
    ):
        code = (line.partition("  #")[0].strip() for line in textwrap.dedent(text).splitlines())
        assert [line for line in code if line not in lines] == []
