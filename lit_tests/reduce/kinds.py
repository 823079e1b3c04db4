# REQUIRES: oneflow, slow, host-cpu
# RUN: %pytest %s

import numpy as np
import oneflow as flow
import pytest
from oneflow import nn

from oneflow_iree import Error
from oneflow_iree.checks.reduce import find_failure, reduce_program
from oneflow_iree.compiler import to_program
from oneflow_iree.testing import seeded
from oneflow_iree.toolchain import find_toolchain

X = np.random.default_rng(0).standard_normal((6, 10), np.float32)
IMAGE = np.random.default_rng(0).standard_normal((2, 3, 9, 9), np.float32)


def chain(x):
    return flow.tanh(flow.erf(flow.abs(x) + 1).relu()) * 3


def reduce(function, toolchain, *inputs, optimize=True, **options):
    program = to_program(function, *inputs)
    return reduce_program(program, inputs, find_toolchain(toolchain), optimize=optimize, **options)


@pytest.mark.parametrize(
    ("fault", "kind"), [("crash", "crash"), ("reject", "compile"), ("hang", "time-out")]
)
def test_a_failure_of_the_compiler(faulty, check_reproducers, fault, kind):
    reduced = reduce(chain, faulty(fault), X, time_limit=None if fault == "hang" else 120)
    assert (reduced.op_names, reduced.failure.kind) == (["tanh"], kind)
    assert reduced.inputs[0].shape == (1, 1)
    check_reproducers(reduced)


def test_a_crash_of_the_runtime(faulty, check_reproducers):
    folder, real = faulty("none"), find_toolchain().program("iree-run-module")
    (folder / "iree-run-module").unlink()
    (folder / "iree-run-module").write_text(
        f'#!/bin/sh\ncase "$*" in *--input=*--input=*) kill -SEGV $$;; esac\nexec "{real}" "$@"\n'
    )
    (folder / "iree-run-module").chmod(0o755)
    reduced = reduce(lambda x, y: flow.atan2(x.abs(), y).relu(), folder, X, X)
    assert (reduced.op_names, reduced.failure.kind) == (["atan2"], "crash")
    check_reproducers(reduced)


def test_an_unused_input_stays_only_if_the_failure_needs_it(faulty):
    def function(unused, x):
        return chain(x)

    needed = reduce(function, faulty("crash", r"func.func @main.*%arg0.*%arg1"), X, X)
    assert (len(needed.op_names), len(needed.inputs)) == (1, 2)
    assert len(reduce(function, faulty("crash"), X, X).inputs) == 1


def test_another_failure_is_not_taken_for_the_one_sought(faulty):
    folder = faulty("crash")
    script = (folder / "iree-compile").read_text().splitlines()
    # Without the tanh that crashes it, this compiler rejects an absolute value, which comes first.
    script.insert(-1, 'if [ -f "$1" ] && grep -q math.absf "$1"; then exit 1; fi')
    (folder / "iree-compile").write_text("\n".join(script) + "\n")
    reduced = reduce(chain, folder, X)
    assert (reduced.op_names, reduced.failure.kind) == (["tanh"], "crash")


def test_ops_and_weights_that_fail_only_together_stay(faulty, check_reproducers):
    pattern = r"(tensor.pad %\w+) low\[0, 1, 1, 0\] high\[0, 1, 1, 0\]"
    toolchain = faulty("miscompile", pattern, r"\1 low[0, 2, 1, 0] high[0, 0, 1, 0]")
    model = seeded(nn.Sequential(nn.Tanh(), nn.ZeroPad2d(1), nn.Conv2d(3, 5, 3), nn.ReLU()))
    reduced = reduce(model, toolchain, IMAGE, disable=["conv-kernel"])  # That pads by itself.
    assert reduced.op_names == ["pad", "conv2d"]
    assert sum(x.size for x in reduced.inputs) < 50
    check_reproducers(reduced)


def test_a_weight_stays_if_the_failure_needs_one(faulty, check_reproducers):
    reduced = reduce(seeded(nn.Linear(10, 4)), faulty("crash", "util.global"), X, optimize=False)
    assert (len(reduced.op_names), len(reduced.program.weights)) == (1, 1)
    check_reproducers(reduced)


def test_integers_and_booleans_reach_the_reproducers(faulty, check_reproducers):
    toolchain = faulty(
        "miscompile",
        "arith.select (%[a-z0-9_]+), (%[a-z0-9_]+), (%[a-z0-9_]+)",
        r"arith.select \1, \3, \2",
    )
    numbers = np.arange(60).reshape(X.shape)
    reduced = reduce(lambda x, n: flow.where(x > 0, n, n + 1), toolchain, X, numbers)
    assert reduced.op_names == ["where"]
    assert [x.dtype for x in reduced.inputs] == [bool, np.int64, np.int64]
    check_reproducers(reduced)


def test_a_compiler_that_is_only_slow_has_not_hung(faulty):
    folder = faulty("hang")
    compiler = folder / "iree-compile"
    compiler.write_text(compiler.read_text().replace("exec sleep 3600", "sleep 12"))
    with pytest.raises(Error, match="nothing to reduce"):
        reduce(flow.tanh, folder, X[:1, :1])


def test_amplified_rounding_is_pointed_out():
    reduced = reduce(lambda x: flow.sin(flow.exp(x * 0.5 + 12)).relu(), None, X)
    assert reduced.op_names[-1] == "sin"
    assert "this may be no fault" in reduced.notes[0]


def test_duplicates_share_a_signature(faulty):
    def failure(function, toolchain):
        return find_failure(to_program(function, X), [X], find_toolchain(toolchain), optimize=True)

    crashing = faulty("crash")
    assert failure(chain, crashing).signature == failure(flow.tanh, crashing).signature
    assert failure(chain, crashing).signature != failure(chain, faulty("reject")).signature
    assert failure(chain, faulty("miscompile")).kind == "wrong value"
    assert failure(flow.relu, crashing) is None


def test_values_that_the_failure_needs_are_kept_only_on_request(faulty):
    toolchain = faulty("miscompile", "arith.cmpf oeq", "arith.cmpf olt")
    case = (lambda x: x == 0, toolchain, np.float32([0, 0.375]))
    with pytest.raises(Error, match=r"reduces to scalar_logical_equal, .* --keep-values"):
        reduce(*case)
    reduced = reduce(*case, keep_values=True)
    assert reduced.inputs[0].tolist() == [0]
    assert "values from the model's own weights or inputs" in reduced.notes[0]
