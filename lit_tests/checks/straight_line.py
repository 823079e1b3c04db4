# verify, its search for the wrong op, and the reducer follow one run of straight-line code.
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
BRANCH = f'{{ ^bb0(%a: {T}): "oneflow.yield"(%a) : ({T}) -> () }}'
PROGRAMS = {
    "takes a program with one function, not 2": "".join(
        IDENTITY.replace("NAME", name) for name in ("main", "other")
    ),
    "does not take a program with 'oneflow.cond'": f"""
      func.func @main(%x: {T}) -> {T} {{
        %p = "oneflow.reduce_any"(%x) {{axis = [0]}} : ({T}) -> tensor<i1>
        %y = "oneflow.cond"(%p, %x) ({BRANCH}, {BRANCH}) : (tensor<i1>, {T}) -> {T}
        return %y : {T}
      }}""",
    "does not take a program with 'oneflow.state'": f"""
      func.func @main(%x: {T}) -> {T} {{
        %last = "oneflow.state"() {{op_name = "last", value = dense<0.0> : {T}}} : () -> {T}
        "oneflow.update_state"(%x) {{op_name = "last"}} : ({T}) -> ()
        return %last : {T}
      }}""",
}


@pytest.mark.parametrize("refusal", PROGRAMS)
def test_each_tool_names_what_it_cannot_follow(refusal, tmp_path):
    (file := tmp_path / "program.mlir").write_text(PROGRAMS[refusal])
    graph, toolchain = to_program(file), find_toolchain()
    with pytest.raises(ofi.Error, match=f"verify {refusal}"):
        ofi.verify(file, X)
    for tool in (find_failure, reduce_program):
        with pytest.raises(ofi.Error, match=f"the reducer {refusal}"):
            tool(graph, [X], toolchain, optimize=True)
    found = find_culprit(graph, [X], [X], Config(toolchain), if_ops_agree=None)
    assert found.cause == "unknown"
    assert f"the search for it {refusal}" in str(found)
