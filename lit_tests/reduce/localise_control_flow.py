# verify and its search follow branches, loops, sizes from data and state.
# REQUIRES: oneflow, host-cpu, slow
# RUN: %pytest -o pythonpath=%S/Inputs %s
import numpy as np
import oneflow as flow
import pytest
from flowing import PROGRAMS, SPOILT, X
from oneflow import nn

import oneflow_iree as ofi
from oneflow_iree.compiler import to_program


@pytest.mark.parametrize("name", PROGRAMS)
def test_the_wrong_op_is_named(faulty, name):
    report = ofi.verify(PROGRAMS[name], X, repeats=1, toolchain=faulty("miscompile"))
    assert not report.ok
    found = report.localisation
    assert (found.cause, found.op.name) == ("op", "tanh"), found
    assert found.op.source.file.endswith("flowing.py")


@pytest.mark.parametrize("name", SPOILT)
def test_the_op_of_control_flow_is_named_if_all_inside_it_is_right(faulty, name):
    op, *fault = SPOILT[name]
    report = ofi.verify(PROGRAMS[name], X, repeats=1, toolchain=faulty("miscompile", *fault))
    assert (report.localisation.cause, report.localisation.op.name) == ("op", op)


@pytest.mark.parametrize("name", ["loop", "size_from_data", "state"])
def test_a_file_is_compared_with_its_own_ops(faulty, name, tmp_path):
    (file := tmp_path / "program.mlir").write_text(to_program(PROGRAMS[name], X).text(weights=True))
    report = ofi.verify(file, X, repeats=1)
    assert report.ok, report
    assert ("state 'seen'" in str(report)) == (name == "state")
    report = ofi.verify(file, X, repeats=1, toolchain=faulty("miscompile"))
    assert report.localisation.op.name == "tanh"


def test_an_input_on_which_a_loop_never_ends_is_not_tried():
    def count_down(n, x):
        return ofi.while_loop(lambda i, _: i != 9, lambda i, y: (i - 1, y.sin()), n, x)[1]

    # The integers that verify makes up are below 9. The loop would wrap around only after years.
    report = ofi.verify(lambda n: count_down(n, flow.ones(2)), np.array(12), repeats=1)
    assert [x.comparison.ok for x in report.outputs] == [True]
    assert "vacuous" in report.problems[0]


def test_timing_does_not_use_up_the_state():
    class Appends(nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer("rows", flow.zeros(3, 3))
            self.register_buffer("count", flow.tensor(0))

        def forward(self, x):
            self.rows[self.count] = x[0]
            self.count += 1
            return self.rows.sum(0)

    assert ofi.verify(module := Appends(), X, repeats=9).ok
    assert module.count.item() == 0
