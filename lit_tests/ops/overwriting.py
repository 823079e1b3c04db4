# State that is overwritten in its own memory, and the kernels of a training step.
# REQUIRES: oneflow
# RUN: %differential %s
from overwriting_cases import CASES

from oneflow_iree.testing import case

for name, (_, program, inputs, options) in CASES.items():
    case(name, program, *inputs, **options, slow=name not in ("state/read_late", "rows/layer_norm"))
