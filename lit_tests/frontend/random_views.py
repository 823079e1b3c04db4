# REQUIRES: oneflow
# RUN: %pytest %s
"""Random chains of views, copies and writes give eager's values."""

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from oneflow_iree.compiler import driver, to_program
from oneflow_iree.compiler.config import Config
from oneflow_iree.frontend import to_tensor
from oneflow_iree.runtime.executable import Executable
from oneflow_iree.toolchain import find_toolchain

X = np.arange(24, dtype=np.float32).reshape(2, 3, 4)
STEPS = {
    "first": lambda t: t[0] if t.ndim > 1 else t,
    "tail": lambda t: t[..., 1:] if t.shape[-1] > 1 else t,
    "every_other": lambda t: t[::2],
    "swap": lambda t: t.transpose(0, -1),
    "flatten": lambda t: t.reshape(-1),
    "rows": lambda t: t.reshape(t.shape[0], -1),
    "unsqueeze": lambda t: t.unsqueeze(1),
    "contiguous": lambda t: t.contiguous(),
    "clone": lambda t: t.clone(),
    "add": lambda t: t.add_(100),
    "multiply": lambda t: t.mul_(-2),
    "assign": lambda t: (t.__setitem__(-1, 7), t)[1],
}


def run(steps, x):
    tensors = [x + 1]
    for name, back in steps:
        tensors.append(STEPS[name](tensors[max(len(tensors) - back, 0)]))
    return tensors


def test_random_programs():
    step = st.tuples(st.sampled_from(sorted(STEPS)), st.integers(1, 3))
    programs = []

    # They are drawn first and compiled together, since one compile each would take minutes.
    @settings(max_examples=40, derandomize=True, database=None)
    @given(st.lists(step, min_size=5, max_size=8))
    def draw(steps):
        programs.append(steps)

    draw()
    functions = [to_program(run, steps, X).copy(f"f{i}") for i, steps in enumerate(programs)]
    options = Config(find_toolchain(), True)
    lowered = driver.lower(functions, options)
    executable = Executable(
        options.connection, driver.compile(lowered, options), lowered.parameters
    )
    for steps, function in zip(programs, functions, strict=True):
        actual = executable.call(function.name, [X], function.output_types)
        assert [x.tolist() for x in actual] == [x.tolist() for x in run(steps, to_tensor(X))], steps
