# The IR that branches, loops, numbers and state are captured as.
# REQUIRES: oneflow
# RUN: %python %s | FileCheck %s
import oneflow as flow
from oneflow import nn

import oneflow_iree as ofi
from oneflow_iree.testing import f32, print_ir, seeded

layer = seeded(nn.Linear(2, 2, bias=False))


# What both sides do before the branch, and after it, is there once.
# CHECK-LABEL: // if
# CHECK: %[[X:.+]] = "oneflow.exp"
# CHECK: %[[Y:.+]] = "oneflow.cond"(%{{.+}}, %[[X]])
# CHECK-NEXT: ^bb0
# CHECK-NEXT: "oneflow.sin"
# CHECK-NEXT: "oneflow.yield"
# CHECK: "oneflow.cos"
# CHECK-NEXT: "oneflow.yield"
# CHECK-NOT: "oneflow.exp"
# CHECK: "oneflow.matmul"(%[[Y]],
# CHECK-NOT: "oneflow.matmul"
def branches(x):
    x = x.exp()
    return layer(x.sin() if x.sum() > 3 else x.cos())


print_ir("if", branches, f32(3, 2))


# CHECK-LABEL: // assert
# CHECK: "oneflow.require"(%{{.+}}) {reason = "the program raises AssertionError: too large"}
# CHECK-NOT: oneflow.cond
def asserts(x):
    assert x.max() < 9, "too large"
    return x + 1


print_ir("assert", asserts, f32(3))

# A weight is read inside the body, where it can be laid out. A closure's tensor becomes an operand.
# CHECK-LABEL: // scan
# CHECK-NEXT: @main(%[[XS:[a-z0-9]+]]: tensor<5x1x2xf32>, %[[BIAS:[a-z0-9]+]]: tensor<2xf32>)
# CHECK: "oneflow.scan"(%{{.+}}, %[[XS]], %[[BIAS]])
# CHECK: "oneflow.variable"() {op_name = "Linear.weight"}
# CHECK: {carried = 1 : i64, scanned = 1 : i64}
print_ir(
    "scan",
    lambda xs, bias: ofi.scan(lambda h, x: (layer(h) + x + bias, h), flow.zeros(1, 2), xs),
    *(f32(5, 1, 2), f32(2)),
)

# CHECK-LABEL: // item
# CHECK: "oneflow.cast"({{.*}} -> tensor<f64>
# CHECK: "oneflow.broadcast_div"
# CHECK: "oneflow.define_size"(%{{.+}}) {name = "_count0"}
# CHECK: -> tensor<?xf32, ["_count0"]>
print_ir("item", lambda x: (x / x[0].item(), flow.ones(x.long().sum().item())), f32(3))


# A changed input follows the results.
# CHECK-LABEL: // state
# CHECK: %[[OLD:.+]] = "oneflow.state"() {op_name = "total"}
# CHECK: %[[NEW:.+]] = "oneflow.add_n"(%[[OLD]],
# CHECK: %[[X:.+]] = "oneflow.scalar_mul"
# CHECK: "oneflow.update_state"(%[[NEW]]) {op_name = "total"}
# CHECK: return %[[NEW]], %[[X]]
class Adds(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("total", flow.zeros(3))

    def forward(self, x):
        self.total += x
        x *= 2
        return self.total


print_ir("state", Adds(), f32(3))
