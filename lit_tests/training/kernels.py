# REQUIRES: oneflow
# RUN: %differential %s
from training_kernel_cases import CASES

from oneflow_iree.testing import case

for name, (_, program, inputs, options) in CASES.items():
    case(name, program, *inputs, **options)
