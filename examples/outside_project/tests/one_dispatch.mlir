// RUN: oneflow-opt --lower-to-linalg %s | %compile_for_avx2 - --compile-to=flow | FileCheck %s

// CHECK: flow.dispatch @
// CHECK-NOT: flow.dispatch @
func.func @residual(%x: tensor<4x8xf32>, %y: tensor<4x8xf32>) -> tensor<4x8xf32> {
  %sum = "oneflow.broadcast_add"(%x, %y) : (tensor<4x8xf32>, tensor<4x8xf32>) -> tensor<4x8xf32>
  %result = "oneflow.relu"(%sum) : (tensor<4x8xf32>) -> tensor<4x8xf32>
  return %result : tensor<4x8xf32>
}
