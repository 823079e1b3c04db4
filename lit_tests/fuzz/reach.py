# The generator reaches every supported op, so a new op needs a recipe.
# REQUIRES: oneflow, slow
# RUN: env OMP_NUM_THREADS=1 %pytest %s

from oneflow_iree.checks.fuzz.generator import write_script
from oneflow_iree.frontend import trace
from oneflow_iree.ir import Trait
from oneflow_iree.ops import OPS


def test_every_op_is_reached():
    unreached = {name for name, spec in OPS.items() if Trait.OURS not in spec.traits}
    for number in range(5000):
        eager, arguments = write_script(1, number).load()
        traced = trace(eager, arguments.signature.structure, arguments.signature.types)
        unreached -= {op.name for op in traced.program.ops()}
        if not unreached:
            break
    assert sorted(unreached) == []
