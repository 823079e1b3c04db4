# RUN: %pytest %s
from pathlib import Path

import numpy as np
import pytest

import oneflow_iree as ofi
import oneflow_iree.ops
from oneflow_iree.ir.parser import parse_graph

DIVIDE = Path(__file__).parent / "Inputs" / "divide.mlir"
LOWEST = np.iinfo(np.int64).min


@pytest.mark.parametrize("optimize", [True, False])
def test_a_guard_raises_and_the_model_survives(optimize):
    model = ofi.compile(DIVIDE, optimize=optimize)
    with pytest.raises(
        ofi.ExecutionError, match=r"^\S*.*divide\.mlir:2: integer division by zero$"
    ):
        model(np.int64([1, 2, 3]), np.int64([1, 0, 1]))
    assert model(np.int64([-7, 7, LOWEST]), np.int64([2, -1, -1])).tolist() == [-3, -7, LOWEST]


def test_crlf_and_a_byte_order_mark(tmp_path):
    file = tmp_path / "déjà vu.mlir"
    file.write_bytes(DIVIDE.read_text().replace("\n", "\r\n").encode("utf-8-sig"))
    assert ofi.compile(file)(np.int64([4, 6, 8]), np.int64([2, 2, 2])).tolist() == [2, 3, 4]


def test_it_cannot_be_compiled_again_for_other_shapes():
    with pytest.raises(ofi.Error, match=r"takes \(3xi64, 3xi64\), not \(1xi64, 1xi64\)"):
        ofi.compile(DIVIDE)(np.int64([1]), np.int64([1]))


def test_dynamic_sizes_without_formulas_are_refused():
    with pytest.raises(ofi.Error, match="each dynamic size needs a formula"):
        ofi.compile(parse_graph(DIVIDE.read_text().replace("3x", "?x"), "dynamic.mlir"))


def test_a_weight_of_the_wrong_type_is_refused():
    text = (
        'func.func @f() { %0 = "oneflow.variable"() {op_name = "w"} : () -> tensor<2xf32> return }'
    )
    program = parse_graph(text, "weight.mlir")
    program.weights["w"] = np.zeros(3, np.float32)
    with pytest.raises(ofi.Error, match="'w' is 2xf32, but its value is 3xf32"):
        ofi.compile(program)


def test_a_missing_file():
    with pytest.raises(ofi.Error, match=r"cannot read no such\.mlir"):
        ofi.compile("no such.mlir")
