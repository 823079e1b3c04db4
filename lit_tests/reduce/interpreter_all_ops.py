# REQUIRES: oneflow, slow
# RUN: %python %s
"""The interpreter is the oracle of `reduce`, so it must give eager's results for every op."""

import runpy
from pathlib import Path

from oneflow_iree import Error
from oneflow_iree.checks.compare import OP_TOLERANCE, compare
from oneflow_iree.frontend.interpreter import interpret
from oneflow_iree.ir import Trait
from oneflow_iree.testing.cases import load_cases
from oneflow_iree.testing.checking import capture

CORE_OPS = runpy.run_path(str(Path(__file__).parents[2] / "tools/coverage_page.py"))["CORE_OPS"]

# Its trace sorts NaNs, which eager's kernel puts in no order.
DIFFERENT = "counting, unique/nan/unsorted"

seen, problems = set(), []
for file in sorted((Path(__file__).parents[1] / "ops").glob("*.py")):
    for case in load_cases(file):
        if case.raises or case.expected is not None or case.is_model or case.xfail:
            continue
        graph, calls = capture(case)
        call = calls[0 if graph.state_names else -1]
        expected = [*call.expected, *call.state.values()]
        try:
            values = interpret(graph, call.arrays)
        except Error as error:
            if all(op.name in CORE_OPS or op.has(Trait.OURS) for op in graph.ops()):
                problems.append(f"{file.stem}, {case.name}: {error}")
            continue  # `reduce` refuses such a program.
        seen.update(op.name for op in graph.ops())
        for output, wanted in zip(graph.results, expected, strict=True):
            if problem := compare(values[output], wanted, OP_TOLERANCE).problem:
                problems.append(f"{file.stem}, {case.name}: {problem}")

assert {x.partition(": ")[0] for x in problems} == {DIFFERENT}, "\n".join(problems)
assert CORE_OPS - seen <= {"empty"}, CORE_OPS - seen  # Eager leaves that one unwritten.
