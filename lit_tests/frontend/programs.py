# REQUIRES: oneflow
# RUN: %python %s > %t.mlir
# RUN: FileCheck %s < %t.mlir
# RUN: %reparse %t.mlir -o /dev/null
import oneflow as flow
from oneflow import nn

from oneflow_iree.testing import f32, i64, print_ir, seeded


def show(label, *args, **kwargs):
    print_ir(label, *args, **kwargs)
    print("// -----")


class Graph(nn.Graph):
    def __init__(self):
        super().__init__()
        self.layer = nn.Linear(3, 2, bias=False)

    def build(self, x):
        return self.layer(x)


show("graph", Graph, f32(1, 3))
# CHECK-LABEL: // graph
# CHECK: "oneflow.variable"() {op_name = "layer.weight"}

offset = flow.ones(3)
show("unregistered tensors", lambda x: x + offset + flow.tensor([1.0, 2.0, 3.0]), f32(3))
# CHECK-LABEL: // unregistered tensors
# CHECK-DAG: op_name = "tensor#0"
# CHECK-DAG: op_name = "tensor#1"

show(
    "nested",
    lambda pair, k, *, named: {"b": named["n"], "a": [pair[1] * k]},
    (f32(1), f32(2)),
    3,
    kwargs={"named": {"n": i64(4)}},
)
# CHECK-LABEL: // nested
# CHECK-NEXT: @main(%{{.+}}: tensor<1xf32>, %[[SECOND:.+]]: tensor<2xf32>, %[[N:.+]]: tensor<4xi64>)
# CHECK-NEXT: %[[SCALED:.+]] = "oneflow.scalar_mul"(%[[SECOND]]) {{.*}}int_operand = 3
# CHECK-NEXT: return %[[N]], %[[SCALED]]

tied = nn.Sequential(nn.Linear(2, 2, bias=False), nn.Linear(2, 2, bias=False))
tied[1].weight = tied[0].weight
show("tied weights", tied, f32(1, 2))
# CHECK-LABEL: // tied weights
# CHECK: op_name = "0.weight"
# CHECK-NOT: oneflow.variable

show("unused ops", lambda x: (flow.rand(3), x.relu())[1], f32(3))
# CHECK-LABEL: // unused ops
# CHECK-NEXT: @main
# CHECK-NEXT: "oneflow.relu"
# CHECK-NEXT: return

block = seeded(nn.Sequential(nn.Conv2d(3, 8, 3), nn.BatchNorm2d(8), nn.ReLU(), nn.MaxPool2d(2)))
show("optimized", block, f32(1, 3, 10, 10), optimized=True)
# CHECK-LABEL: // optimized
# CHECK-NOT: oneflow.normalization
# CHECK: "oneflow.packed_conv"{{.*}} post_ops = ["add", "relu"]
# CHECK-NEXT: "oneflow.window_maximum"{{.*}} -> tensor<1x4x4x8xf32>
