"""Writes docs/dialect.md from the op table.

    .venv/bin/python tools/dialect_page.py [--check]

Bundles and users' `.mlir` files rest on these names and defaults, so a change must show in review.
"""

from __future__ import annotations

import argparse
import collections
import json
import sys
from pathlib import Path

import oneflow_iree.backend.cpu  # noqa: F401 (it declares the kernels' ops)
from oneflow_iree.ir import Trait
from oneflow_iree.ir.spec import OpSpec
from oneflow_iree.ops import OPS

PAGE = Path(__file__).parents[1] / "docs" / "dialect.md"
_HEAD = """\
# The oneflow dialect

These are the ops that a `.mlir` file for `oneflow-opt` or `oneflow-iree` can hold, each written as
`"oneflow.NAME"`. [The architecture](architecture.md) shows the syntax. Do not edit this page:
`tools/dialect_page.py` writes it, and `tools/check check-coverage` fails if it is out of date.

An operand `name?` is optional, `name*` is a list, and `name*?` is a list that may be empty. An
attribute without a value here must be given. An op with the trait `OURS` is not one of OneFlow's;
`Trait` in `python/oneflow_iree/ir/spec.py` explains the others.

| Ops | Operands and results | Attributes and their defaults | Traits |
|---|---|---|---|
"""


def _description(spec: OpSpec) -> tuple[str, str, str]:
    attributes = (
        f"`{name}`" if kind.default is None else f"`{name}={json.dumps(kind.default, default=str)}`"
        for name, kind in spec.attributes.items()
    )
    traits = (str(trait.name) for trait in Trait if trait and trait in spec.traits)
    return f"`{spec.signature}`", " ".join(attributes), " ".join(traits)


def page() -> str:
    alike = collections.defaultdict(list)
    for name in sorted(OPS, key=str.lower):
        alike[_description(OPS[name])].append(f"`{name}`")
    rows = (f"| {' | '.join([' '.join(names), *cells])} |\n" for cells, names in alike.items())
    return _HEAD + "".join(rows)


def main() -> int:
    parser = argparse.ArgumentParser(description="Write docs/dialect.md.")
    parser.add_argument("--check", action="store_true", help="write nothing; fail if it is stale")
    if not parser.parse_args().check:
        PAGE.write_text(page())
    elif PAGE.read_text() != page():
        sys.exit("error: docs/dialect.md is stale: run .venv/bin/python tools/dialect_page.py")
    return 0


if __name__ == "__main__":
    sys.exit(main())
