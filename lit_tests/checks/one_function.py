# verify, its search for the wrong op, and the reducer follow a call of one function.
# RUN: %pytest %s
import numpy as np
import pytest

import oneflow_iree as ofi
from oneflow_iree.checks.localise import find_culprit
from oneflow_iree.checks.reduce import find_failure, reduce_program
from oneflow_iree.compiler import to_program
from oneflow_iree.compiler.config import Config
from oneflow_iree.toolchain import find_toolchain

X = np.ones(2, np.float32)
T = "tensor<2xf32>"
IDENTITY = f"func.func @NAME(%x: {T}) -> {T} {{ return %x : {T} }}\n"
REFUSAL = "takes a program with one function, not 2"


def test_each_tool_refuses_several_functions(tmp_path):
    file = tmp_path / "program.mlir"
    file.write_text("".join(IDENTITY.replace("NAME", name) for name in ("main", "other")))
    graph, toolchain = to_program(file), find_toolchain()
    with pytest.raises(ofi.Error, match=f"verify {REFUSAL}"):
        ofi.verify(file, X)
    for tool in (find_failure, reduce_program):
        with pytest.raises(ofi.Error, match=f"the reducer {REFUSAL}"):
            tool(graph, [X], toolchain, optimize=True)
    found = find_culprit(graph, [X], [X], Config(toolchain), if_ops_agree=None)
    assert found.cause == "unknown"
    assert f"the search for it {REFUSAL}" in str(found)
