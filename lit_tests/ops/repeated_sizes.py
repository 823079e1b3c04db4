# IREE packs 64 columns at a time, and an operand with one dynamic size on two axes misleads it.
# REQUIRES: oneflow
# RUN: %differential %s
import oneflow as flow

from oneflow_iree.testing import case, f32

SIZES = [{"b": 1, "n": 65}, {"b": 3, "n": 130}]

case("left", flow.matmul, f32("b", 2, "n", "n"), f32("b", 2, "n", 24), sizes=SIZES)
case("right", flow.matmul, f32(5, "n"), f32("n", "n"), sizes=SIZES)
case("both", lambda x: (x.relu() @ x) @ x.t(), f32("n", "n"), sizes=SIZES, slow=True)
case("batch_too", flow.bmm, f32("n", 3, "n"), f32("n", "n", 4), sizes=SIZES, slow=True)
case("scores", lambda x: x @ x.t() @ x, f32("n", 8), sizes=SIZES, slow=True)
case("computed", lambda x, y: x.softmax(1) @ y.relu(), f32("n", "n"), f32("n", 8), sizes=SIZES)
