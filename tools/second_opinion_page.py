"""Writes the table of causes in docs/second-opinion.md from the record of disagreements.

.venv/bin/python tools/second_opinion_page.py [--check]
"""

from __future__ import annotations

import argparse
import sys
from pathlib import Path

from oneflow_iree.testing.second_opinion.disagreements import read_record

ROOT = Path(__file__).resolve().parents[1]
PAGE = ROOT / "docs" / "second-opinion.md"
RECORD = ROOT / "lit_tests" / "second_opinion" / "Inputs" / "disagreements.toml"
HEADER = "| Where | Cause | Differs | We follow |\n|---|---|---|---|\n"


def main() -> int:
    parser = argparse.ArgumentParser(description="Write the table in docs/second-opinion.md.")
    parser.add_argument("--check", action="store_true", help="write nothing; fail if it is stale")
    arguments = parser.parse_args()
    current = PAGE.read_text()
    text = current.partition(HEADER)[0] + HEADER
    for cause in read_record(RECORD):
        cells = (
            cause.title,
            " ".join(cause.reason.split()),
            ", ".join(cause.differs),
            cause.follows,
        )
        text += f"| {' | '.join(cells)} |\n"
    if not arguments.check:
        PAGE.write_text(text)
    elif text != current:
        print(f"error: {PAGE} is stale: run tools/second_opinion_page.py", file=sys.stderr)
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
