"""Drafts CHECK lines for a .mlir test from what oneflow-opt really prints.

    .venv/bin/python tools/draft_checks.py lit_tests/lowering/pooling.mlir

It takes the flags from the test's first RUN line, and writes a block of checks above each function
that has none. Read the draft: it records what the compiler does, which may not be what it should.
"""

from __future__ import annotations

import argparse
import collections
import re
import shlex
import subprocess
import sys
from pathlib import Path

from oneflow_iree.toolchain import find_toolchain

_FUNCTION = re.compile(r"^\s*func\.func @([\w.]+)\(")
_VALUE = re.compile(r"%[\w$.-]+")
_BOILERPLATE = re.compile(r"^\s*(module|}|util\.global |// |$)|tensor\.(empty|dim)|linalg\.yield")
_RESHAPE = re.compile(r"tensor\.(expand|collapse)_shape|^return")
_ANYTHING = "{{.*}}"
_SHORTENINGS = (
    (r"(linalg\.fill ins\(.*?\)).*", r"\1"),
    (r"^\^bb\d+", ""),
    (r'(cf\.assert .*?), ".*: (.*)\]\]"', rf"\1{_ANYTHING}\2"),
    (r"(arith\.(?!constant)|math\.|linalg\.index)(.*) : \w+$", r"\1\2"),
    (r" : \(.*\) -> ", f" {_ANYTHING} -> "),
    (r"\[(?=[\[%])", r"{{\[}}"),
)


def printed_functions(test: Path) -> dict[str, list[str]]:
    run_line = re.search(r"RUN: %opt ([^|\n]*)", test.read_text())
    if run_line is None:
        sys.exit(f"error: {test} has no 'RUN: %opt FLAGS | %reparse | FileCheck %s' line")
    opt = Path(sys.executable).with_name("oneflow-opt")
    reparse = ["--allow-unregistered-dialect", "--mlir-print-local-scope"]
    text = ""
    for command in (
        [str(opt), str(test), *shlex.split(run_line[1])],
        [str(find_toolchain().program("iree-opt")), *reparse],
    ):
        finished = subprocess.run(
            [*command, "--split-input-file"],
            input=text,
            stdout=subprocess.PIPE,
            text=True,
            check=False,
        )
        if finished.returncode:
            sys.exit(finished.returncode)
        text = finished.stdout
    functions: dict[str, list[str]] = {}
    lines: list[str] = []
    for line in text.splitlines():
        if match := _FUNCTION.match(line):
            lines = functions.setdefault(match[1], [])
        if not _BOILERPLATE.search(line):
            lines.append(line.strip())
    return functions


def shortened(line: str) -> str:
    """What matters in a line. For a loop nest, that is how it indexes and whether it reduces."""
    if "linalg.generic" in line:
        maps = re.findall(r"affine_map<(\(.*?\)) -> (\(.*?\))>", line)
        is_elementwise = all(loops == indices for loops, indices in maps)
        shown = [] if is_elementwise else [indices for _, indices in maps]
        return _ANYTHING.join(["linalg.generic ", *shown, *re.findall('"reduction"', line)]).strip()
    for pattern, replacement in _SHORTENINGS:
        line = re.sub(pattern, replacement, line)
    return line


def checks_for(name: str, lines: list[str]) -> list[str]:
    """Checks that capture each SSA value that a later check uses, under the name of its op."""
    if any("linalg.generic" in line for line in lines):
        lines = [line for line in lines if not _RESHAPE.search(line)]
    captures: dict[str, str] = {}
    counts: collections.Counter[str] = collections.Counter()
    stem = "ARG"

    def define(match: re.Match[str]) -> str:
        counts[stem] += 1
        captures[match[0]] = f"{stem}{counts[stem] if counts[stem] > 1 else ''}"
        return f"%[[{captures[match[0]]}:.+]]"

    def use(match: re.Match[str]) -> str:
        return f"%[[{captures[match[0]]}]]" if match[0] in captures else "%{{.+}}"

    signature = _VALUE.sub(define, lines[0].partition("(")[2].partition(") ")[0])
    checks = [f"CHECK-SAME: {signature}"]
    for line in map(shortened, lines[1:]):
        if line.startswith("("):
            stem = "IN"
            checks.append(f"CHECK: {_VALUE.sub(define, line)}")
            continue
        results, equals, op = line.partition(" = ") if line.startswith("%") else ("", "", line)
        stem = re.sub(r"\W", "", op.split()[0].partition("(")[0].rpartition(".")[2]).upper()
        op = _VALUE.sub(use, op)
        checks.append(f"CHECK: {_VALUE.sub(define, results)}{equals}{op}")
    return [f"// {check}" for check in [f"CHECK-LABEL: @{name}(", *without_unused_captures(checks)]]


def without_unused_captures(checks: list[str]) -> list[str]:
    used = set(re.findall(r"\[\[(\w+)\]\]", "\n".join(checks)))
    kept = []
    for check in checks:
        text = re.sub(r"\[\[(\w+):\.\+\]\]", lambda m: m[0] if m[1] in used else "{{.+}}", check)
        only_declares = text.startswith(("CHECK-SAME", "CHECK: ("))
        if "[[" in text or not only_declares:
            kept.append(text.replace("CHECK: %{{.+}} = ", "CHECK: "))
    return kept


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("test", type=Path)
    parser.add_argument("--all", action="store_true", help="replace the checks that are there too")
    arguments = parser.parse_args()
    functions = printed_functions(arguments.test)
    lines = arguments.test.read_text().splitlines()
    if arguments.all:
        lines = [line for line in lines if not re.match(r"\s*// CHECK", line)]
    labelled = set(re.findall(r"CHECK-LABEL: .*@([\w.]+)", "\n".join(lines)))
    drafted = []
    for line in lines:
        match = _FUNCTION.match(line)
        if match and match[1] in functions.keys() - labelled:
            drafted += checks_for(match[1], functions[match[1]])
        drafted.append(line)
    arguments.test.write_text("\n".join(drafted) + "\n")


if __name__ == "__main__":
    main()
