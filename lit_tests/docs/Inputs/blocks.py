"""The fenced examples of the README and the docs."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[3]
PAGES = {path.stem: path for path in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")))}


def blocks(page, language):
    return re.findall(rf"(?ms)^```{language}\n(.*?)^```$", PAGES[page].read_text())


def pages_with(language):
    return [page for page in PAGES if blocks(page, language)]
