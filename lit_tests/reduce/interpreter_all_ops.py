# REQUIRES: oneflow, slow
# RUN: %python %s
"""The interpreter is the oracle of `reduce`, so it must give eager's results for every op."""

from pathlib import Path

from oneflow_iree.checks.compare import OP_TOLERANCE, compare
from oneflow_iree.compiler.arguments import Arguments
from oneflow_iree.frontend import EagerProgram, trace
from oneflow_iree.frontend.interpreter import interpret
from oneflow_iree.ir import Trait
from oneflow_iree.ops import OPS
from oneflow_iree.testing.cases import load_cases
from oneflow_iree.testing.inputs import generator_for, with_values

# Eager leaves the first unwritten, and does not have the others.
WITHOUT_EAGER_RESULT = {"empty", *(name for name, spec in OPS.items() if Trait.OURS in spec.traits)}

seen, problems = set(), []
for file in sorted((Path(__file__).parents[1] / "ops").glob("*.py")):
    for case in load_cases(file):
        if case.raises or case.expected is not None or case.is_model or case.xfail:
            continue
        eager = EagerProgram.of(case.program)
        given = with_values((case.inputs, case.kwargs), generator_for(case.name), case.sizes[-1])
        arguments = Arguments.of(*given)
        signature = arguments.signature
        graph = trace(eager, signature.structure, signature.types).program
        expected, _ = eager.run(signature.structure, arguments.arrays)
        values = interpret(graph, arguments.arrays)
        seen.update(op.name for op in graph.ops())
        for output, wanted in zip(graph.outputs, expected, strict=True):
            if problem := compare(values[output], wanted, OP_TOLERANCE).problem:
                problems.append(f"{file.stem}, {case.name}: {problem}")

assert not problems, "\n".join(problems)
assert set(OPS) - seen <= WITHOUT_EAGER_RESULT, set(OPS) - seen
