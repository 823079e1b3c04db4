"""Prints a sample of Cosmic Ray's mutants as JSON. It runs in an environment of its own.

    python sampling.py SEED COUNT FILE...

Each place that can be mutated is equally likely, however many mutations it has.
"""

from __future__ import annotations

import ast
import json
import random
import re
import sys
from contextlib import suppress
from pathlib import Path

from cosmic_ray.ast import ast_nodes, get_ast
from cosmic_ray.mutating import mutate_code
from cosmic_ray.plugins import get_operator, operator_names
from parso.tree import NodeOrLeaf

# The others mostly raise at once (`a >> b` for `a + b`), or change nothing (`is` for `==`).
_ARITHMETIC, _BITS, _ORDER = (
    "(Add|Sub|Mul|FloorDiv|Div|Mod)",
    "Bit(Or|And|Xor)",
    "(Eq|NotEq|[LG]tE?)",
)
_PLAUSIBLE = re.compile(
    rf"core/(ReplaceBinaryOperator_({_ARITHMETIC}_(Add|Sub|Mul|FloorDiv)|{_BITS}_{_BITS})"
    rf"|ReplaceComparisonOperator_({_ORDER}_{_ORDER}|Is_IsNot|IsNot_Is)"
    r"|ReplaceUnaryOperator_Delete_\w+|AddNot|Replace\w+With\w+|NumberReplacer|ZeroIterationForLoop)"
)


def _is_annotation(node: NodeOrLeaf) -> bool:
    while parent := node.parent:
        index = parent.children.index(node)
        before = parent.children[index - 1] if index else None
        if before == "->" or (before == ":" and parent.type in ("tfpdef", "annassign")):
            return True
        node = parent
    return False


def _is_self_check(node: NodeOrLeaf) -> bool:
    """`zip(strict=True)` and `frozen=True` catch mistakes of ours, and change no result."""
    return bool(re.fullmatch(r"\s*(strict|frozen)=True", node.parent.get_code()))


def main(seed: str, count: str, *files: str) -> None:
    operators = [get_operator(x)() for x in operator_names() if _PLAUSIBLE.fullmatch(x)]
    sources = {file: Path(file).read_text() for file in files}
    nodes = {file: list(ast_nodes(get_ast(text))) for file, text in sources.items()}
    places = [(file, index) for file in files for index in range(len(nodes[file]))]
    generator, sample = random.Random(int(seed)), []
    generator.shuffle(places)
    for file, index in places:
        node = nodes[file][index]
        options = [(x, n) for x in operators for n, _ in enumerate(x.mutation_positions(node))]
        is_unpacking = node == "*" and node.parent.type != "term"
        if options and not (is_unpacking or _is_annotation(node) or _is_self_check(node)):
            operator, number = generator.choice(options)
            number += sum(len([*operator.mutation_positions(x)]) for x in nodes[file][:index])
            with suppress(SyntaxError):
                ast.parse(source := mutate_code(sources[file], operator, number))
                sample.append({"file": file, "source": source})
        if len(sample) == int(count):
            break
    json.dump(sample, sys.stdout)


if __name__ == "__main__":
    main(*sys.argv[1:])
