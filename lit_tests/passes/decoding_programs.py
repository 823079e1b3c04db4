# The cases of ops/decoding_kernels.py reach their kernels, whatever the processor.
# REQUIRES: oneflow
# RUN: %pytest -o pythonpath=%S/../ops/Inputs %s

from types import SimpleNamespace

import pytest
from decoding_cases import CASES

from oneflow_iree.compiler import to_program
from oneflow_iree.testing.inputs import generator_for, named_axes, with_values
from oneflow_iree.toolchain.target import VectorUnit
from oneflow_iree.transforms import pipeline, run_passes


@pytest.mark.parametrize("name", CASES)
def test_kernels(name):
    text, program, specs, options = CASES[name]
    dynamic = {index: axes for index, axes in named_axes(specs, None).items() if axes}
    inputs = with_values(specs, generator_for(name), *options.get("sizes", ())[:1])
    graph = to_program(program, *inputs, dynamic=dynamic)
    for unit in (VectorUnit(16, 32), VectorUnit(8, 16), VectorUnit(4, 32)):
        tuned = run_passes(graph, pipeline(), SimpleNamespace(vector_unit=unit))
        is_many = text == 'along = "features"' and inputs[0].shape[1] > unit.lanes // 2 + 2
        assert (text in tuned.text()) != is_many
        if name.startswith("tied/"):
            assert len(tuned.weights) == 1
