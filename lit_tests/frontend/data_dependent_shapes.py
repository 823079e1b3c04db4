# The IR that masks, tensor bounds and recurrent layers are captured as.
# REQUIRES: oneflow, slow
# RUN: %python %s | FileCheck %s
from oneflow import nn

from oneflow_iree.testing import boolean, f32, i64, print_ir, seeded

# CHECK-LABEL: // read
# CHECK: "oneflow.define_size"({{.+}}) {name = "_count0"}
# CHECK: "oneflow.cumsum"
# CHECK: "oneflow.searchsorted"
# CHECK: "oneflow.gather"{{.+}} -> tensor<?x3xf32, ["_count0"]>
print_ir("read", lambda x, mask: x[mask], f32(5, 3), boolean(5))


# No size in an assignment depends on the mask.
# CHECK-LABEL: // write
# CHECK-NOT: define_size
# CHECK: "oneflow.require"{{.+}}one value to each element
# CHECK-NOT: define_size
# CHECK: "oneflow.where"
def write(x, mask, values):
    y = x.clone()
    y[:, mask] = values
    return y


print_ir("write", write, f32(2, 5), boolean(5), f32(2, 3))

# CHECK-LABEL: // slice
# CHECK-NOT: "oneflow.cond"
# CHECK: "oneflow.narrow"(%arg0) {dim = 0 : i64, length = "_count0", start = "_count1-1"}
# CHECK-NOT: "oneflow.cond"
print_ir("slice", lambda x, a, b: x[a:b], f32(5), i64(), i64())

# Each direction projects all its inputs before the one loop.
# CHECK-LABEL: // lstm
# CHECK-COUNT-2: matmul"{{.+}} -> tensor<15x2x20xf32>
# CHECK: "oneflow.scan"
# CHECK-COUNT-2: matmul"{{.+}} -> tensor<2x20xf32>
# CHECK-NOT: {{matmul|scan"}}
print_ir("lstm", seeded(nn.LSTM(4, 5, bidirectional=True)), f32(15, 2, 4))

# A longer sequence goes in blocks of eight steps, and the two that are left follow the loop.
# CHECK-LABEL: // blocks
# CHECK: "oneflow.scan"
# CHECK-COUNT-8: matmul"{{.+}} -> tensor<2x20xf32>
# CHECK-NOT: matmul
# CHECK: "oneflow.yield"
# CHECK-COUNT-2: matmul"{{.+}} -> tensor<2x20xf32>
# CHECK-NOT: {{matmul|scan"}}
print_ir("blocks", seeded(nn.LSTM(4, 5)), f32(50, 2, 4))
