# Wherever its guards hold, a symbol has the value that Python computes from plain numbers.
# RUN: %pytest %s
import math
import random

import numpy as np
import pytest

from oneflow_iree.frontend.dynamic import symbols
from oneflow_iree.frontend.dynamic.guards import SizeLog, all_hold, implies
from oneflow_iree.ir.sizes import Function, ShapeGuard, SymExpr, evaluate, parse_extent

INTEGERS = [
    *("({i} + {i})", "({i} - {i})", "({i} * {k})", "({i} // {k})", "({i} % {k})", "({i} // n)"),
    *("({i} & {k})", "({k} | {i})", "({i} ^ -{k})", "({i} >> 2)", "~{i}", "abs({i})", "(n * m)"),
    *("math.floor({f})", "math.ceil({f})", "math.trunc({f})", "round({f})", "np.maximum({i}, {k})"),
    *("bool({f} < {f})", "bool({f} == {c})", "bool({f} >= {k})", "bool({i} <= {f})", "bool({i})"),
    *("math.floor(np.sqrt(abs({i})))", "math.ceil(abs({f}) ** 0.5)", "round(abs({i}) ** 0.5)"),
    *("math.ceil(np.log2(abs({i}) + 1))", "math.trunc(np.log2(n + 1))", "(n - m).bit_length()"),
    *("(2 ** ({i} % 9))", "({i} >> m % 5)", "math.trunc({i} * -math.e)", "round({i} * {c})"),
]
FLOATS = ["({i} / {k})", "({i} * {c})", "({i} / m)", "({f} + {c})", "({f} - {i})", "({f} * {k})"]
FLOATS += ["({f} / {c})", "({f} // 0.5)", "np.ceil({f})", "-{f}"]
LEAVES = {"i": ["n", "m"], "f": ["(n / 3)", "(m * 0.1)", "(n * 0.7)", "(n / 2)", "(m / n)"]}


def expression(rng, kind, depth):
    class Parts(dict):
        def __missing__(self, name):
            if name in "if":
                return expression(rng, name, depth - rng.choice([1, 2]))
            return rng.choice([2, 3, 5, 6, 10, 63] if name == "k" else [0.5, 0.1, 0.7, 1.5, 0.29])

    forms = LEAVES[kind] if depth <= 0 else INTEGERS if kind == "i" else FLOATS
    return rng.choice(forms).format_map(Parts())


@pytest.mark.parametrize("seed", range(4))
def test_random_arithmetic(seed, monkeypatch):
    monkeypatch.setattr(symbols, "is_tracing", lambda: False)
    rng, compared = random.Random(seed), 0
    for _ in range(250):
        text, log = expression(rng, "i", 3), SizeLog({"n": rng.randint(1, 99), "m": 31})
        code, log.is_open = compile(text, text, "eval"), True
        found = eval(code, globals(), {x: symbols.symbol(log, SymExpr.named(x)) for x in "nm"})
        for _ in range(60):
            sizes = {x: rng.choice([1, 1, 10]) * rng.randint(0, 120) for x in "nm"}
            if all_hold(log.guards, sizes):
                value = evaluate(symbols.extent_of(found), sizes)
                assert value == eval(code, globals(), sizes), (text, sizes)
                compared += 1
        if len(formula := str(symbols.extent_of(found))) < 400:
            assert parse_extent(formula) == symbols.extent_of(found)
    assert compared > 8000


def test_what_is_said_to_follow_does():
    rng, n, m = random.Random(0), SymExpr.named("n"), SymExpr.named("m")
    sides = [n, m, 2 * n + 1, n // 2, (n + 3) // 4 * 4, n % 3, n * m, n - m, m // (n + 1), 0, 1, 7]
    sides += [Function("isqrt")(n - 2), Function("pow", 2)(m), Function("ceil", 0.7)(n)]
    proven = 0
    for _ in range(1500):
        known, claim = (
            ShapeGuard(
                rng.choice(sides), rng.choice(["<=", "<", "==", "!=", ">"]), rng.choice(sides)
            )
            for _ in range(2)
        )
        if implies([known], claim):
            proven += 1
            grid = ({"n": a, "m": b} for a in range(12) for b in range(12))
            assert all(claim.holds(x) for x in grid if known.holds(x)), (known, claim)
    assert proven > 150


def test_outside_its_trace_a_symbol_is_its_number():
    n = symbols.symbol(SizeLog({"n": 6}), SymExpr.named("n"))
    assert (n + 1, n / 4, f"{n}", [0] * n, np.sqrt(n)) == (7, 1.5, "6", [0] * 6, math.sqrt(6))
