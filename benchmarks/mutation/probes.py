"""Finds which tests can tell a mutant from the original, by one run of the suite for all of them.

A test can do so only if it evaluates the mutated expression, and gets another value from it.
Coverage tools do not fit: they lose the data of a worker that is killed, and see no values.
"""

from __future__ import annotations

import ast
import collections
import itertools
import os
from collections.abc import Callable, Mapping
from pathlib import Path

LOG_VARIABLE = "ONEFLOW_IREE_PROBES"
_PLAIN = (int, float, bool, str, tuple, list, set, frozenset, type(None))
_hits: collections.Counter[str] = collections.Counter()
_cases = [""]


def begin(case: str) -> None:
    """The hits from here on are this differential case's."""
    _cases.append(case)
    _hits.clear()


def reached(name: str) -> None:
    """Logs the first hit, the second, the fourth and so on."""
    _hits[name] += 1
    if _hits[name].bit_count() == 1 and (log := os.environ.get(LOG_VARIABLE)):
        with open(log, "a") as file:
            file.write(f"{name} {_cases[-1]}\n")


def compared(name: str, original: Callable, mutated: Callable, *operands: object) -> object:
    """Only plain values are tried twice, since an operator on ours emits IR."""
    result = original(*operands)
    try:
        is_same = all(type(x) in _PLAIN for x in operands) and repr(mutated(*operands)) == repr(
            result
        )
    except Exception:
        is_same = False
    if not is_same:
        reached(name)
    return result


def _difference(old: ast.AST, new: ast.AST) -> list[tuple[ast.AST, ast.AST]]:
    """The pairs of nodes from the top down to the smallest that holds the whole change."""
    before, after = list(ast.iter_child_nodes(old)), list(ast.iter_child_nodes(new))
    if type(old) is type(new) and len(before) == len(after):
        changed = [(x, y) for x, y in zip(before, after, strict=True) if ast.dump(x) != ast.dump(y)]
        if len(changed) == 1 and not isinstance(changed[0][0], ast.operator | ast.cmpop):
            return [(old, new), *_difference(*changed[0])]
    return [(old, new)]


def _call(function: str, name: str, *more: ast.expr) -> ast.Call:
    callee = ast.parse(f"__import__('probes').{function}", mode="eval").body
    return ast.Call(callee, [ast.Constant(name), *more], [])


def _operands(node: ast.AST) -> list[ast.expr]:
    if isinstance(node, ast.Compare):
        return [node.left, *node.comparators] if len(node.ops) == 1 else []
    return [node.left, node.right] if isinstance(node, ast.BinOp) else []


def _as_function(node: ast.AST, operands: list[ast.expr], original: list[ast.expr]) -> ast.expr:
    """A lambda of the original's operands. One that the mutant changes is a number."""
    left, right = (
        ast.Name(name) if ast.dump(x) == ast.dump(y) else x
        for name, x, y in zip("ab", operands, original, strict=True)
    )
    function = ast.parse("lambda a, b: 0", mode="eval").body
    is_comparison = isinstance(node, ast.Compare)
    function.body = (
        ast.Compare(left, node.ops, [right]) if is_comparison else ast.BinOp(left, node.op, right)
    )
    return function


def _is_body(parent: ast.AST, child: ast.AST) -> bool:
    if isinstance(parent, ast.Lambda):
        return child is parent.body
    return isinstance(parent, ast.FunctionDef) and child in parent.body


def _uses(tree: ast.Module, statement: ast.AST) -> list[ast.Name]:
    """Of a private constant, if only functions use it."""
    name = getattr(statement.targets[0], "id", "") if isinstance(statement, ast.Assign) else ""
    uses = {x for x in ast.walk(tree) if isinstance(x, ast.Name) and x.id == name}
    bodies = (y for x in ast.walk(tree) if isinstance(x, ast.FunctionDef) for y in x.body)
    inside = uses & {x for body in bodies for x in ast.walk(body)}
    return [*inside] if name.startswith("_") and len(inside) == len(uses) - 1 else []


class _Probing(ast.NodeTransformer):
    def __init__(self, file: str, tree: ast.AST, mutants: Mapping[str, str]) -> None:
        self._file, self._probes = file, collections.defaultdict(list)
        for name, source in mutants.items():
            path = _difference(tree, ast.parse(source))
            if not any(_is_body(x, y) for (x, _), (y, _) in itertools.pairwise(path)):
                # It runs on import. Without a probe, any test that uses its file may see it.
                for use in _uses(tree, path[1][0]):
                    self._probes[use].append((name, []))
                continue
            while not isinstance(path[-1][0], ast.stmt | ast.expr) or any(
                isinstance(x, ast.pattern | ast.JoinedStr) for x, _ in path[:-1]
            ):
                path.pop()
            if isinstance(path[-1][1], ast.Constant) and _operands(path[-2][0]):
                path.pop()
            old, new = path[-1]
            is_comparable = type(old) is type(new) and _operands(old)
            pair = (
                [_as_function(x, _operands(x), _operands(old)) for x in (old, new)]
                if is_comparable
                else []
            )
            self._probes[old].append((name, pair))

    @property
    def names(self) -> set[str]:
        return {name for probes in self._probes.values() for name, _ in probes}

    def visit(self, node: ast.AST) -> ast.AST | list[ast.stmt]:
        probes, result = self._probes.get(node, []), self.generic_visit(node)
        if isinstance(node, ast.FunctionDef):
            node.body.insert(bool(ast.get_docstring(node)), ast.Expr(_call("reached", self._file)))
        if isinstance(node, ast.stmt):
            return [*(ast.Expr(_call("reached", name)) for name, _ in probes), node]
        for name, pair in probes:
            if pair and result is node:
                result = _call("compared", name, *pair, *_operands(node))
            else:
                result = ast.BoolOp(ast.Or(), [_call("reached", name), result])
        return result


def add_probes(path: Path, file: str, mutants: Mapping[str, str]) -> set[str]:
    """Rewrites `path`, and gives the mutants with a probe. Each function gets one named `file`."""
    probing = _Probing(file, tree := ast.parse(path.read_text()), mutants)
    path.write_text(ast.unparse(ast.fix_missing_locations(probing.visit(tree))))
    return probing.names
