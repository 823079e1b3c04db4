# REQUIRES: oneflow
# RUN: %differential %s
from attention_cases import CASES

from oneflow_iree.testing import case

for name, _, program, inputs, options in CASES:
    case(name, program, *inputs, **options)
