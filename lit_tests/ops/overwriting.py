# State that is overwritten in its own memory, and the kernels of a training step.
# REQUIRES: oneflow
# RUN: %differential %s
from overwriting_cases import CASES

from oneflow_iree.testing import case

QUICK = "state/read_late", "state/read_together", "state/only_written", "rows/layer_norm"

for name, (_, program, inputs, options) in CASES.items():
    case(name, program, *inputs, **options, slow=name not in QUICK)
