"""The fenced examples of the README and the docs."""

import re
import shlex
from pathlib import Path

ROOT = Path(__file__).parents[3]
TOP_PAGES = (ROOT / "README.md", ROOT / "CONTRIBUTING.md")
PAGES = {path.stem: path for path in (*TOP_PAGES, *sorted(ROOT.glob("docs/*.md")))}


def blocks(page, language):
    return re.findall(rf"(?ms)^```{language}\n(.*?)^```$", PAGES[page].read_text())


def pages_with(language):
    return [page for page in PAGES if blocks(page, language)]


def lines_of(page):
    text = "".join(blocks(page, "sh")).replace("\\\n", "")
    return [
        shlex.split(line.replace("tools/run", "oneflow-iree"), True) for line in text.splitlines()
    ]
