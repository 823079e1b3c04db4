# The generator reaches every core op.
# REQUIRES: oneflow, slow
# RUN: env OMP_NUM_THREADS=1 %pytest -o pythonpath=%S/../../tools %s

from contextlib import suppress

from coverage_page import CORE_OPS

from oneflow_iree import Error
from oneflow_iree.checks.fuzz.generator import write_script
from oneflow_iree.frontend import trace


def test_every_core_op_is_reached():
    unreached = set(CORE_OPS)
    for number in range(5000):
        eager, arguments = write_script(1, number).load()
        with suppress(Error):  # A few programs with sizes from data are refused.
            traced = trace(eager, arguments.signature.structure, arguments.signature.types)
            unreached -= {op.name for op in traced.program.ops()}
        if not unreached:
            break
    assert sorted(unreached) == []
