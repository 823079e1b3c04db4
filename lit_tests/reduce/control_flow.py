# A failure keeps the branch, the loop, the size from data or the state only if it needs that.
# REQUIRES: oneflow, slow, host-cpu
# RUN: %pytest -o pythonpath=%S/Inputs %s
import oneflow as flow
import pytest
from flowing import PROGRAMS, SPOILT, X

from oneflow_iree.checks.reduce import reduce_program
from oneflow_iree.compiler import to_program
from oneflow_iree.toolchain import find_toolchain


def reduce(name, toolchain, **options):
    program = to_program(PROGRAMS[name], X)
    program = program.with_state(dict.fromkeys(program.state_names, X[0]))
    return reduce_program(program, [X], find_toolchain(toolchain), optimize=True, **options)


@pytest.mark.parametrize("name", ["late_step", "size_from_data", "state"])
def test_a_wrong_op_is_taken_out(faulty, name):
    reduced = reduce(name, faulty("miscompile"))
    assert reduced.op_names == ["tanh"]
    assert reduced.inputs[0].size == 1


def test_a_wrong_branch_stays(faulty, check_reproducers):
    reduced = reduce("branch", faulty("miscompile", *SPOILT["branch"][1:]))
    assert reduced.op_names == ["cond"]
    check_reproducers(reduced)


def test_a_wrong_loop_stays_and_carries_less(faulty, check_reproducers):
    reduced = reduce("loop", faulty("miscompile", *SPOILT["loop"][1:]))
    (loop,) = reduced.program.body.ops()
    assert loop.name == "while"
    assert len(loop.results) <= 2
    assert len(reduced.op_names) <= 3  # It must still take a step, and end.
    check_reproducers(reduced)


def test_a_scan_that_crashes_the_compiler_gets_short_and_empty(faulty, check_reproducers):
    reduced = reduce("late_step", faulty("crash", r"call @main\.region"), time_limit=120)
    assert reduced.op_names in (["scan"], ["cond"])
    assert all(x.size == 1 for x in reduced.inputs)
    check_reproducers(reduced)


def test_a_size_from_data_stays_if_the_failure_needs_it(faulty, check_reproducers):
    toolchain = faulty(
        "miscompile",
        r"(%[0-9a-z_]+) = arith.index_cast (%[0-9a-z_]+) : i64 to index",
        r"\1 = arith.constant 0 : index",
    )
    reduced = reduce("size_from_data", toolchain)
    assert "define_size" in reduced.op_names
    assert len(reduced.op_names) <= 3
    assert not reduced.program.output_types[0].is_static
    check_reproducers(reduced)


def test_state_stays_if_the_failure_needs_it(faulty, check_reproducers):
    rows = flow.zeros(4, 3)

    def only_writes(x):
        rows[1] = x.sin().sum(0)
        return x.cos()

    toolchain = find_toolchain(faulty("crash", "iree.abi.output"))
    graph = to_program(only_writes, X)
    reduced = reduce_program(graph, [X], toolchain, optimize=True, time_limit=120)
    assert reduced.op_names == ["slice_update", "update_state"]
    check_reproducers(reduced)
