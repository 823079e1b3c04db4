# REQUIRES: oneflow
# RUN: %python %s | FileCheck %s
from oneflow import nn

from oneflow_iree.testing import f32, print_ir


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.Sequential(nn.Linear(4, 4, bias=False), nn.ReLU())

    def forward(self, x):
        y = self.layers(x)
        y = y.tanh()
        return y[0]


class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.block = Block()

    def forward(self, x):
        return self.block(x) * 2


# Each op has the user's line and its module's path, even where OneFlow records no stack for it.
print_ir("model", Model(), f32(2, 4), locations=True)
# CHECK-LABEL: // model
# CHECK: "oneflow.variable"() {op_name = "block.layers.0.weight"}
# CHECK: "oneflow.matmul"{{.*}} loc("block.layers.0"("{{.*}}locations.py":14:0))
# CHECK: "oneflow.relu"{{.*}} loc("block.layers.1"("{{.*}}locations.py":14:0))
# CHECK: "oneflow.tanh"{{.*}} loc("block"("{{.*}}locations.py":15:0))
# CHECK: "oneflow.slice"{{.*}} loc("block"("{{.*}}locations.py":16:0))
# CHECK: "oneflow.scalar_mul"{{.*}} loc("{{.*}}locations.py":25:0)
