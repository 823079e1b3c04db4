"""An `iree-compile` with one bug: it spoils the IR after one phase, wherever a pattern occurs.

    python spoiling.py SETTINGS.json ARGUMENTS...

It starts for every compile, so it imports only the standard library.
"""

from __future__ import annotations

import json
import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

# Each word is `OLD:NEW`. Most differ only for NaN, a sign, a tie or a bound, as real bugs do.
_OPS = {
    "arith.": """addf:subf subf:addf mulf:addf divf:mulf maximumf:maxnumf minimumf:minnumf
        maximumf:minimumf maxnumf:maximumf addi:subi subi:addi muli:addi divsi:divui
        divsi:floordivsi floordivsi:divsi divui:divsi remsi:remui remui:remsi maxsi:maxui
        minsi:minui maxui:maxsi minui:minsi extsi:extui extui:extsi sitofp:uitofp uitofp:sitofp
        fptosi:fptoui shrsi:shrui shrui:shrsi andi:ori ori:xori xori:ori""",
    "math.": """floor:trunc ceil:trunc trunc:floor roundeven:round round:roundeven exp:exp2
        log:log2 expm1:exp log1p:log sqrt:rsqrt rsqrt:sqrt tanh:atan erf:tanh sin:cos cos:sin""",
    "llvm.": """fadd:fsub fsub:fadd fdiv:fmul add:or sub:add sdiv:udiv udiv:sdiv srem:urem
        urem:srem ashr:lshr lshr:ashr sext:zext zext:sext sitofp:uitofp uitofp:sitofp
        fptosi:fptoui and:or or:xor xor:or""",
    "llvm.intr.": """smin:umin smax:umax umin:smin umax:smax maximum:maxnum minimum:minnum
        maxnum:maximum floor:trunc ceil:trunc roundeven:round vector.reduce.fmax:vector.reduce.fmin
        vector.reduce.smax:vector.reduce.umax vector.reduce.smin:vector.reduce.umin
        vector.reduce.add:vector.reduce.or vp.reduce.fmaximum:vp.reduce.fmax
        vp.reduce.smax:vp.reduce.umax vp.reduce.add:vp.reduce.or""",
}
_PREDICATES = """slt:sle sle:slt sgt:sge sge:sgt slt:ult sgt:ugt ult:slt ugt:sgt ult:ule uge:ugt
    olt:ole ole:olt ogt:oge oge:ogt olt:ult ogt:ugt oeq:ueq une:one uno:ord"""
_V = r"(%[\w#]+)"


def _rules() -> Iterator[tuple[str, str, str]]:
    """A name, a pattern in one line of IR, and its replacement."""
    for dialect, swaps in _OPS.items():
        for old, new in (word.split(":") for word in swaps.split()):
            yield f"{dialect}{old} is {new}", rf"= {dialect}{old}\b(?!\.)", f"= {dialect}{new}"
    for old, new in (word.split(":") for word in _PREDICATES.split()):
        for op in ("arith.cmp[if]", "llvm.[if]cmp"):
            name = f"{op.partition('.')[0]}'s comparison {old} is {new}"
            yield name, rf'(= {op} "?){old}\b', rf"\g<1>{new}"
    yield "select is reversed", rf"(\.select {_V}), {_V}, {_V}", r"\1, \4, \3"
    yield "fma adds a factor", rf"(\.(?:fma|fmuladd)[ (]{_V}), {_V}, {_V}", r"\1, \4, \3"
    yield (
        "a fill is dropped",
        rf"linalg.fill .*outs\({_V} : (tensor<.*?>)\) -> \2",
        r"tensor.cast \1 : \2 to \2",
    )
    yield "a buffer's fill is dropped", r"^ *stream\.cmd\.fill .*", ""
    yield "a buffer's copy is dropped", r"^ *stream\.cmd\.copy .*", ""
    yield "padding changes sides", r"(tensor\.pad .*low)(\[.*?\]) high(\[.*?\])", r"\1\3 high\2"
    yield "a loop starts late", rf"(scf\.for {_V} = ){_V}( to {_V} step {_V})", r"\1\6\4"
    yield "a slice starts at 0", r"(_slice [^\[]*\[(?:\d+, )*)[1-9]\d*(?=[,\]])", r"\g<1>0"
    yield "a shuffle swaps lanes", r"(shufflevector [^\[]*\[)(\d+), (?!\2\b)(\d+)", r"\1\3, \2"
    yield (
        "a load loses its mask",
        rf"llvm\.intr\.masked\.load\({_V},.* -> ",
        r"llvm.load \1 {alignment = 1 : i64} : !llvm.ptr -> ",
    )
    yield (
        "a store loses its mask",
        rf"llvm\.intr\.masked\.store\({_V}, {_V},.* : (vector<\w+>),.* into ",
        r"llvm.store \1, \2 {alignment = 1 : i64} : \3, ",
    )


RULES = {name: (pattern, replacement) for name, pattern, replacement in _rules()}
_ELEMENT = re.compile(r"(?:\b|(?<=[\d?]x))(b?f16|f32|f64|i(?:1|8|16|32|64)|index)\b")


def types_of(line: str) -> str:
    """A bug strikes only these, and only as vectors or only otherwise. That keeps it narrow."""
    code = line.partition(" loc(")[0].partition(" : ")[2]
    return " and ".join(sorted({*_ELEMENT.findall(code)})) + " vectors" * ("vector<" in code)


def spoilt(text: str, rule: str, types: str) -> str:
    pattern, replacement = re.compile(RULES[rule][0]), RULES[rule][1]
    return "".join(
        pattern.sub(replacement, line, 1)
        if pattern.search(line) and types_of(line) == types
        else line
        for line in text.splitlines(keepends=True)
    )


def _compile(settings: dict, arguments: list[str]) -> int:
    compiler, phase, place = settings["compiler"], settings["phase"], settings["phases"].index
    flags = dict(word.partition("=")[::2] for word in arguments)
    start, end = flags.get("--compile-from"), flags.get("--compile-to", "end")
    if "-o" not in flags or not (place(start) if start else -1) < place(phase) <= place(end):
        os.execv(compiler, [compiler, *arguments])
    output = arguments[index := arguments.index("-o") + 1]
    del arguments[index - 1 : index + 1]
    source = [word for word in arguments if word == "-" or not word.startswith("-")]
    common = [x for x in arguments if x not in source and not x.startswith("--compile-")]
    with tempfile.TemporaryDirectory() as scratch:
        halfway = Path(scratch, "halfway.mlir")
        first = [*source, *([f"--compile-from={start}"] if start else []), f"--compile-to={phase}"]
        first += ["--mlir-print-debuginfo"] * ("--mlir-print-debuginfo" not in flags)
        if status := subprocess.call([compiler, *first, *common, "-o", halfway]):
            return status
        text = spoilt(halfway.read_text(), settings["rule"], settings["types"])
        (Path(output) if end == phase else halfway).write_text(text)
        rest = [halfway, f"--compile-from={phase}", f"--compile-to={end}", *common, "-o", output]
        return 0 if end == phase else subprocess.call([compiler, *rest])


if __name__ == "__main__":
    status = _compile(json.loads(Path(sys.argv[1]).read_text()), sys.argv[2:])
    sys.exit(128 - status if status < 0 else status)
