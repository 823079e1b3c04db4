"""Writes docs/coverage.md from the op table and the tests.

    .venv/bin/python tools/coverage_page.py [--check]

It fails if a supported op lacks a test, or if two cases are the same.
"""

from __future__ import annotations

import argparse
import collections
import functools
import re
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from types import CodeType, FunctionType, MethodType
from typing import Any

import numpy as np

import oneflow_iree.backend.cpu  # noqa: F401 (it declares the kernels' ops)
from oneflow_iree.autodiff.rules import GRADIENTS, PIECEWISE_CONSTANT
from oneflow_iree.ir import Trait
from oneflow_iree.ir.spec import REFUSED
from oneflow_iree.ops import OPS
from oneflow_iree.ops.canonical import CANONICALIZERS
from oneflow_iree.testing.cases import Case, load_cases

ROOT = Path(__file__).parents[1]
ONEFLOW_OP_COUNT = 661
OUR_OPS = frozenset(name for name, spec in OPS.items() if Trait.OURS in spec.traits)
"""Eager does not have these, so their test is a FileCheck function."""
CORE_OPS = frozenset(
    re.sub("#.*", "", (ROOT / "lit_tests/coverage/core_ops.txt").read_text()).split()
)

_DEEPEST = 20
"""How far into a case's objects `_fingerprint` looks."""

_PAGE = """\
# Coverage

This page shows which of OneFlow's ops we compile, and how many tests each has. Do not edit it:
`tools/coverage_page.py` writes it, and `tools/check check-coverage` fails if it is out of date.

OneFlow 0.9.0 has {count} op types. Each is either supported, or refused for one of the reasons
below. Ops of our own, such as `im2col` and `variable`, are not counted.

{op_totals}

The cases in `lit_tests/ops` compare compiled results with eager's. `tools/check` runs them all
optimised, and the quick ones with `optimize=False` too. `check-full` runs all both ways.

{case_totals}

## Supported ops

Each supported op must have a quick case. A case counts here only if it names the op in `ops=`,
which checks that the op is captured. FileCheck counts checked functions in `lit_tests/lowering`.
The [gradient](gradients.md) is "0" where the op passes none back, and empty where it has no rule.

{ops}

## Cases by family

A family is one file in `lit_tests/ops`. It counts as elementwise if at least half of its cases
with `ops=` name only elementwise ops.

{families}

## Ops out of scope

{refused}
"""

_FUNCTION = re.compile(r"^(\s*)func\.func @([\w.]+)\((.*?)^\1}", re.MULTILINE | re.DOTALL)
_LABEL = re.compile(r"// CHECK-LABEL:.*@([\w.]+)")
_CHECK = re.compile(r"^\s*// CHECK(-NEXT|-SAME|-DAG|-NOT|-COUNT-\d+)?:", re.MULTILINE)


@dataclass(frozen=True)
class Family:
    """One file of differential cases."""

    name: str
    cases: Sequence[Case]
    quick: Sequence[Case]

    @classmethod
    def load(cls, file: Path) -> Family:
        cases = load_cases(file)
        is_slow = re.search(r"^# REQUIRES:.*\bslow\b", file.read_text(), re.MULTILINE)
        return cls(file.stem, cases, [x for x in cases if not x.slow and not is_slow])

    @property
    def is_elementwise(self) -> bool:
        named = [case.ops.split() for case in self.cases if case.ops]
        maps = [
            ops
            for ops in named
            if all(op in OPS and Trait.ELEMENTWISE in OPS[op].traits for op in ops)
        ]
        return 2 * len(maps) >= len(named) > 0


@dataclass(frozen=True)
class Coverage:
    families: Sequence[Family]
    checked: collections.Counter[str]
    quick: collections.Counter[str]
    proven: collections.Counter[str]

    @classmethod
    def of(cls, tests: Path) -> Coverage:
        families = [Family.load(x) for x in _tests(tests / "ops", "*.py", "%differential")]
        lowerings = _tests(tests / "lowering", "*.mlir", "FileCheck")
        return cls(
            families,
            collections.Counter(op for file in lowerings for op in _checked_ops(file.read_text())),
            _proven_ops(case for family in families for case in family.quick),
            _proven_ops(case for family in families for case in family.cases),
        )

    def gaps(self) -> Iterator[str]:
        for op in sorted(OPS):
            if not self.checked[op] and op in OUR_OPS | CORE_OPS:
                yield f"{op} has no FileCheck function in lit_tests/lowering"
            if not self.quick[op] and op not in OUR_OPS:
                yield f"{op} has no quick case in lit_tests/ops that names it in ops="
        cases = {f"{x.name}: {case.name}": case for x in self.families for case in x.cases}
        for first, second in _duplicates(cases):
            yield f"'{second}' is the same case as '{first}'"


def _tests(folder: Path, pattern: str, tool: str) -> Iterator[Path]:
    """The files that run `tool`, and must pass everywhere."""
    for file in sorted(folder.glob(pattern)):
        text = file.read_text()
        if re.search(f"RUN: .*{tool}", text) and not re.search(r"(XFAIL|UNSUPPORTED): \*", text):
            yield file


def _checked_ops(text: str) -> Iterator[str]:
    """Each op of each function whose label is followed by at least one check."""
    _, *parts = _LABEL.split(text)
    blocks = zip(parts[::2], parts[1::2], strict=True)
    checked = {name for name, block in blocks if _CHECK.search(block)}
    for _, name, body in _FUNCTION.findall(text):
        if name in checked:
            yield from set(re.findall(r'"oneflow\.(\w+)"\(', re.sub("//.*", "", body)))


def _proven_ops(cases: Iterable[Case]) -> collections.Counter[str]:
    """The harness fails a case whose capture lacks an op that it names."""
    passing = (case for case in cases if case.raises is None and case.xfail is None)
    return collections.Counter(op for case in passing for op in set(case.ops.split()))


def _duplicates(cases: Mapping[str, Case]) -> Iterator[tuple[str, str]]:
    """Pairs of keys whose cases run the same code on the same kind of inputs.

    That happens when lambdas in a loop share the loop variable.
    """
    first_with: dict[object, str] = {}
    for key, case in cases.items():
        first = first_with.setdefault(_fingerprint((case.program, case.inputs, case.kwargs)), key)
        if first != key:
            yield first, key


def _fingerprint(value: Any, depth: int = 0) -> object:
    """Equal only for values that behave alike. An opaque object equals only itself."""
    if isinstance(value, np.ndarray):
        return value.dtype.str, value.shape, value.tobytes()
    if value is None or isinstance(value, bool | int | float | str | bytes | slice | np.generic):
        return type(value), repr(value)
    parts = _parts(value) if depth < _DEEPEST else None
    if parts is None:
        return id(value)
    return type(value), tuple(_fingerprint(part, depth + 1) for part in parts)


def _parts(value: Any) -> list[Any] | None:
    if isinstance(value, tuple | list):
        return list(value)
    if isinstance(value, set | frozenset):
        return sorted(value, key=repr)
    if isinstance(value, dict):
        return list(value.items())
    if isinstance(value, CodeType):
        return [value.co_code, value.co_consts, value.co_names, value.co_argcount]
    if isinstance(value, MethodType):
        return [value.__func__, value.__self__]
    if isinstance(value, functools.partial):
        return [value.func, value.args, value.keywords]
    if isinstance(value, FunctionType):
        return _function_parts(value)
    if isinstance(value, type):
        return None
    if hasattr(type(value), "numpy"):
        return [value.numpy()]
    is_module_or_input = hasattr(type(value), "state_dict") or hasattr(type(value), "generate")
    return [vars(value)] if is_module_or_input else None


def _function_parts(function: FunctionType) -> list[Any] | None:
    if function.__module__ != "<run_path>":
        return None
    return [
        function.__code__,
        function.__defaults__,
        function.__kwdefaults__,
        [cell.cell_contents for cell in function.__closure__ or ()],
        [function.__globals__.get(name) for name in _names(function.__code__)],
    ]


def _names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names(constant)


def _table(header: str, rows: Iterable[Iterable[object]]) -> str:
    lines = [header, "|---" * (header.count("|") - 1) + "|"]
    return "\n".join(lines + [f"| {' | '.join(map(str, row))} |" for row in rows])


def _heading(reason: str) -> str:
    return reason[0].upper() + reason.split(";")[0][1:]


def _gradient_of(op: str) -> str:
    if op in PIECEWISE_CONSTANT or Trait.PREDICATE in OPS[op].traits:
        return "0"
    return "yes" * (op in GRADIENTS or op in CANONICALIZERS)


def _case_counts(families: Sequence[Family]) -> tuple[int, int]:
    return sum(len(x.quick) for x in families), sum(len(x.cases) for x in families)


def page(coverage: Coverage) -> str:
    supported = sorted(OPS.keys() - OUR_OPS)
    by_reason = collections.defaultdict(list)
    for op in sorted(REFUSED.keys() - OPS.keys(), key=str.lower):
        by_reason[_heading(REFUSED[op])].append(op)
    reasons = sorted(by_reason.items(), key=lambda item: (-len(item[1]), item[0]))
    families = coverage.families
    op_totals = [("**Supported**", f"**{len(supported)}**")]
    op_totals += [(reason, str(len(ops))) for reason, ops in reasons]
    case_totals = [
        ("All", *_case_counts(families)),
        (
            "Outside the elementwise families",
            *_case_counts([x for x in families if not x.is_elementwise]),
        ),
    ]
    op_rows = [
        (f"`{x}`", coverage.checked[x], coverage.quick[x], coverage.proven[x], _gradient_of(x))
        for x in supported
    ]
    family_rows = [(f"`{x.name}`", "yes" * x.is_elementwise, *_case_counts([x])) for x in families]
    return _PAGE.format(
        count=ONEFLOW_OP_COUNT,
        op_totals=_table("| Op types | Count |", op_totals),
        case_totals=_table("| Cases | Quick | All |", case_totals),
        ops=_table("| Op | FileCheck | Quick cases | All cases | Gradient |", op_rows),
        families=_table("| Family | Elementwise | Quick | All |", family_rows),
        refused="\n\n".join(f"### {reason}\n\n`{'`, `'.join(ops)}`" for reason, ops in reasons),
    )


def main() -> int:
    parser = argparse.ArgumentParser(description="Write docs/coverage.md.")
    parser.add_argument("--check", action="store_true", help="write nothing; fail if it is stale")
    arguments = parser.parse_args()
    coverage = Coverage.of(ROOT / "lit_tests")
    problems = list(coverage.gaps())
    path, text = ROOT / "docs" / "coverage.md", page(coverage)
    if not arguments.check:
        path.write_text(text)
    elif not path.exists() or path.read_text() != text:
        problems.append("docs/coverage.md is stale: run .venv/bin/python tools/coverage_page.py")
    for problem in problems:
        print(f"error: {problem}", file=sys.stderr)
    return 1 if problems else 0


if __name__ == "__main__":
    sys.exit(main())
