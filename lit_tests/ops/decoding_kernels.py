# REQUIRES: oneflow
# RUN: %differential %s
from decoding_cases import CASES

from oneflow_iree.testing import case

for name, (_, program, inputs, options) in CASES.items():
    case(name, program, *inputs, **options, slow=name != "rms/odd_row")
