# Hangs: of the compiler, of eager and of our passes.
# REQUIRES: oneflow, slow, host-cpu
# RUN: %pytest -o pythonpath=%S/../Inputs %s


import pytest
from faulty_toolchain import faulty_toolchain

from oneflow_iree.checks.fuzz.checking import FuzzWorker, check_scripts
from oneflow_iree.checks.fuzz.findings import reduce_script
from oneflow_iree.checks.fuzz.script import Script, source_text
from oneflow_iree.support.worker import WorkerDiedError
from oneflow_iree.toolchain import find_toolchain


def scripts_of(*bodies):
    return [
        Script(0, number, source_text("", {"x": "np.float32([1.5])"}, {}, body))
        for number, body in enumerate(bodies)
    ]


def test_each_hang_costs_only_its_own_program(tmp_path):
    scripts = scripts_of(
        ["return x.floor()"], ["import time", "time.sleep(3600)"], ["return x * 2"]
    )
    toolchain = find_toolchain(faulty_toolchain(tmp_path / "iree", "hang", "math.floor"))
    with FuzzWorker(toolchain, 15, tmp_path / "cache") as worker:
        outcomes = {x.script.number: x for x in check_scripts(worker, scripts)}
    assert str(outcomes[0].failure) == "time-out: iree-compile timed out after 15 s"
    assert outcomes[1].cause == "eager timed out after 30 s (in the whole program)"
    assert outcomes[2].status == "matched"


def test_a_module_that_hangs_only_as_a_whole_is_a_finding(tmp_path):
    scripts = scripts_of(["return x * 2"], ["return x * 3"])
    toolchain = find_toolchain(faulty_toolchain(tmp_path / "iree", "hang", "@fuzz_0_1"))
    with FuzzWorker(toolchain, 15, tmp_path / "cache") as worker:
        *outcomes, joint = check_scripts(worker, scripts)
    assert [x.status for x in outcomes] == ["matched", "matched"]
    assert (joint.failure.kind, list(joint.scripts)) == ("time-out", scripts)


def test_a_pass_that_never_ends_stops_neither_the_check_nor_the_reducer(tmp_path):
    (script,) = scripts_of(
        [
            "import time, oneflow_iree.compiler.driver as driver",
            "driver.run_passes = lambda *_: time.sleep(3600)",
            "return x * 2",
        ]
    )
    with FuzzWorker(find_toolchain(), 10, tmp_path / "cache") as worker:
        (outcome,) = check_scripts(worker, [script])
        assert str(outcome.failure) == "time-out: oneflow-iree timed out after 20 s"
        with pytest.raises(WorkerDiedError, match="timed out after 20 s"):
            worker.call(reduce_script, script, worker.config, tmp_path / "reduced")
