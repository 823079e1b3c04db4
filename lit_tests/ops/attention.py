# REQUIRES: oneflow
# RUN: %differential %s
import oneflow.nn.functional as F
from attention_cases import CASES

from oneflow_iree.testing import case, f32

for name, _, program, inputs, options in CASES:
    case(name, program, *inputs, **options)


def graph_attention_logits(x, vector, other):
    """IREE makes a matrix product of this sum, and such a dispatch cannot have two results."""
    logits = (x * vector).sum(2)
    return logits, F.leaky_relu(logits + other, 0.2)


case("sum_of_products/two_results", graph_attention_logits, f32(7, 2, 2), f32(1, 2, 2), f32(7, 2))
