# REQUIRES: oneflow, slow
# RUN: %python %s
"""The interpreter is the oracle of `reduce`, so it must give eager's results for every op."""

import runpy
from pathlib import Path

from oneflow_iree import Error
from oneflow_iree.checks.compare import OP_TOLERANCE, compare
from oneflow_iree.compiler.arguments import Arguments
from oneflow_iree.frontend import EagerProgram, trace
from oneflow_iree.frontend.interpreter import interpret
from oneflow_iree.frontend.state.tensors import state_restored
from oneflow_iree.ir import Trait
from oneflow_iree.testing.cases import load_cases
from oneflow_iree.testing.inputs import generator_for, with_values

CORE_OPS = runpy.run_path(str(Path(__file__).parents[2] / "tools/coverage_page.py"))["CORE_OPS"]

seen, problems = set(), []
for file in sorted((Path(__file__).parents[1] / "ops").glob("*.py")):
    for case in load_cases(file):
        if case.raises or case.expected is not None or case.is_model or case.xfail:
            continue
        eager = EagerProgram.of(case.program)
        given = with_values((case.inputs, case.kwargs), generator_for(case.name), case.sizes[-1])
        arguments = Arguments.of(*given)
        signature = arguments.signature
        found = trace(eager, signature.structure, signature.types)
        graph = found.program
        with state_restored(eager) as read_state:
            expected = found.run_eagerly(eager, signature.structure, arguments.arrays)
            expected += map(read_state().get, graph.state_names)
        try:
            values = interpret(graph, arguments.arrays)
        except Error:
            if all(op.name in CORE_OPS or op.has(Trait.OURS) for op in graph.ops()):
                raise
            continue  # `reduce` refuses such a program.
        seen.update(op.name for op in graph.ops())
        for output, wanted in zip(graph.results, expected, strict=True):
            if problem := compare(values[output], wanted, OP_TOLERANCE).problem:
                problems.append(f"{file.stem}, {case.name}: {problem}")

assert not problems, "\n".join(problems)
assert CORE_OPS - seen <= {"empty"}, CORE_OPS - seen  # Eager leaves that one unwritten.
