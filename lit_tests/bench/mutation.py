# The parts of the mutation benchmarks on which their figures rest.
# REQUIRES: host-cpu
# RUN: %pytest -o pythonpath=%S/../../benchmarks/mutation %s
import runpy

import numpy as np
import probes
import pytest
from compiler import Mutant

from oneflow_iree.checks.compare import OP_TOLERANCE
from oneflow_iree.checks.corpus.store import Call, Recording, stored
from oneflow_iree.ir.parser import parse_graph

SUM = """func.func @main(%x: tensor<3xf32>) -> tensor<3xf32> {
  %0 = "oneflow.broadcast_add"(%x, %x) : (tensor<3xf32>, tensor<3xf32>) -> tensor<3xf32>
  return %0 : tensor<3xf32>
}"""


@pytest.mark.parametrize(
    ("mutant", "spoils"),
    [
        (Mutant("flow", "arith.addf is subf", "f32"), True),
        (Mutant("flow", "arith.addf is subf", "f64"), False),
        (Mutant("executable-targets", "llvm.fadd is fsub", "f32 vectors"), True),
    ],
    ids=str,
)
def test_a_spoilt_compiler_strikes_only_its_types(mutant, spoils, tmp_path):
    x = np.float32([1, 2, 3])
    calls = [Call({}, stored([x]), stored([x + x]))]
    case = Recording.of(parse_graph(SUM, "sum.mlir"), calls, OP_TOLERANCE)
    assert mutant.spoils(case, tmp_path) == spoils


SOURCE = "_STEP = 2\ndef f(x):\n    return x + _STEP if x < 5 else -x\n"


@pytest.mark.parametrize(("x", "seen"), [(1, {"step"}), (5, {"bound", "sign"}), (6, {"sign"})])
def test_a_probe_fires_only_where_its_mutant_could_show(x, seen, tmp_path, monkeypatch):
    (file := tmp_path / "f.py").write_text(SOURCE)
    changes = {"step": ("2", "3"), "bound": ("<", "<="), "sign": ("-x", "x")}
    mutants = {name: SOURCE.replace(*change) for name, change in changes.items()}
    assert probes.add_probes(file, "f.py", mutants) == {*changes}
    hits = set()
    monkeypatch.setattr(probes, "reached", hits.add)
    assert runpy.run_path(str(file))["f"](x) == (x + 2 if x < 5 else -x)
    assert hits == {"f.py", *seen}
