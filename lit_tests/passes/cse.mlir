// RUN: %opt --cse | %reparse | FileCheck %s

// CHECK-LABEL: @chains_merge(
// CHECK-NEXT: %[[RELU:.+]] = "oneflow.relu"
// CHECK-NEXT: %[[TANH:.+]] = "oneflow.tanh"(%[[RELU]])
// CHECK-NEXT: return %[[TANH]], %[[TANH]]
func.func @chains_merge(%x: tensor<2xf32>) -> (tensor<2xf32>, tensor<2xf32>) {
  %0 = "oneflow.relu"(%x) : (tensor<2xf32>) -> tensor<2xf32>
  %1 = "oneflow.relu"(%x) : (tensor<2xf32>) -> tensor<2xf32>
  %2 = "oneflow.tanh"(%0) : (tensor<2xf32>) -> tensor<2xf32>
  %3 = "oneflow.tanh"(%1) : (tensor<2xf32>) -> tensor<2xf32>
  return %2, %3 : tensor<2xf32>, tensor<2xf32>
}

// CHECK-LABEL: @signed_zeros_differ(
// CHECK-NEXT: floating_value = 0.0
// CHECK-NEXT: "oneflow.mul"
// CHECK-NEXT: floating_value = -0.0
// CHECK-NEXT: "oneflow.mul"
func.func @signed_zeros_differ(%x: tensor<2xf32>) -> (tensor<2xf32>, tensor<2xf32>) {
  %0 = "oneflow.scalar_mul"(%x) {has_float_operand = true, float_operand = 0.0} : (tensor<2xf32>) -> tensor<2xf32>
  %1 = "oneflow.scalar_mul"(%x) {has_float_operand = true, float_operand = -0.0} : (tensor<2xf32>) -> tensor<2xf32>
  return %0, %1 : tensor<2xf32>, tensor<2xf32>
}

// CHECK-LABEL: @operand_order_matters(
// CHECK-COUNT-2: "oneflow.sub"
func.func @operand_order_matters(%x: tensor<2xf32>, %y: tensor<2xf32>) -> (tensor<2xf32>, tensor<2xf32>) {
  %0 = "oneflow.broadcast_sub"(%x, %y) : (tensor<2xf32>, tensor<2xf32>) -> tensor<2xf32>
  %1 = "oneflow.broadcast_sub"(%y, %x) : (tensor<2xf32>, tensor<2xf32>) -> tensor<2xf32>
  return %0, %1 : tensor<2xf32>, tensor<2xf32>
}
