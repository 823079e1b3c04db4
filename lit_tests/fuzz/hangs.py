# Hangs, of the compiler and of eager.
# REQUIRES: oneflow, slow
# RUN: %pytest -o pythonpath=%S/../Inputs %s

from contextlib import closing

from faulty_toolchain import faulty_toolchain

from oneflow_iree.checks.fuzz.checking import check_scripts
from oneflow_iree.checks.fuzz.script import Script, source_text
from oneflow_iree.checks.fuzz.supervisor import Supervisor
from oneflow_iree.toolchain import find_toolchain


def test_each_hang_costs_only_its_own_program(tmp_path):
    bodies = [["return x.floor()"], ["import time", "time.sleep(3600)"], ["return x * 2"]]
    scripts = [
        Script(0, number, source_text("", {"x": "np.float32([1.5])"}, {}, body))
        for number, body in enumerate(bodies)
    ]
    toolchain = find_toolchain(faulty_toolchain(tmp_path / "iree", "hang", "math.floor"))
    with closing(Supervisor(toolchain, 15, tmp_path / "cache")) as supervisor:
        outcomes = {x.script.number: x for x in check_scripts(supervisor, scripts)}
    assert str(outcomes[0].failure) == "time-out: iree-compile timed out after 15 s"
    assert outcomes[1].cause == "eager ran out of time (in the whole program)"
    assert outcomes[2].status == "matched"
