"""The process that imports a toolchain's bindings. Its argument is a JSON file of programs."""

from __future__ import annotations

import json
import sys
from pathlib import Path

import numpy as np

from oneflow_iree import compiler
from oneflow_iree.compiler import driver
from oneflow_iree.compiler.config import Config
from oneflow_iree.ir.parser import parse_graph
from oneflow_iree.toolchain import find_toolchain

_LAYER = """
func.func @main(%x: tensor<1x1x2x3xf32>) -> tensor<1x1x1x2xf32> {
  %w = "oneflow.variable"() {op_name = "w", value = dense<[[[[1.0, 2.0], [3.0, -4.0]]]]>
      : tensor<1x1x2x2xf32>} : () -> tensor<1x1x2x2xf32>
  %0 = "oneflow.conv2d"(%x, %w) {filters = 1, kernel_size = [2, 2], padding_before = [0, 0],
      strides = [1, 1], dilation_rate = [1, 1], data_format = "channels_first"}
      : (tensor<1x1x2x3xf32>, tensor<1x1x2x2xf32>) -> tensor<1x1x1x2xf32> loc("conv"("net.py":1:0))
  %1 = "oneflow.relu"(%0) : (tensor<1x1x1x2xf32>) -> tensor<1x1x1x2xf32>
  return %1 : tensor<1x1x1x2xf32>
}
"""


def main(request: Path) -> str | None:
    """The first problem, with a count of the programs that have one."""
    model = compiler.compile(parse_graph(_LAYER, "layer.mlir"), device="cpu")
    found = model(np.array([[[[1, 2, 3], [4, 1, 9]]]], np.float32)).ravel().tolist()
    if found != [13, 0]:
        return f"a convolution and a ReLU give {found}, but should give [13, 0]"
    config, problems = Config(find_toolchain()), []
    programs = json.loads(request.read_text())
    for name, text in programs.items():
        try:
            driver.lower([parse_graph(text, name)], config)
        except Exception as error:  # Changed bindings can raise anything.
            problems.append(f"{name}: {type(error).__name__}: {error}")
    if problems:
        return (
            f"{len(problems)} of {len(programs)} programs do not lower; the first is {problems[0]}"
        )
    return None


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1])))
