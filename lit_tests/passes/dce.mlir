// RUN: %opt --dce | %reparse | FileCheck %s

// CHECK-LABEL: @chain(
// CHECK-NEXT: %[[LIVE:.+]] = "oneflow.tanh"
// CHECK-NEXT: return %[[LIVE]]
func.func @chain(%x: tensor<2xf32>) -> tensor<2xf32> {
  %w = "oneflow.variable"() {op_name = "w"} : () -> tensor<2xf32>
  %0 = "oneflow.broadcast_add"(%x, %w) : (tensor<2xf32>, tensor<2xf32>) -> tensor<2xf32>
  %1 = "oneflow.relu"(%0) : (tensor<2xf32>) -> tensor<2xf32>
  %2 = "oneflow.tanh"(%x) : (tensor<2xf32>) -> tensor<2xf32>
  return %2 : tensor<2xf32>
}

// CHECK-LABEL: @one_result_keeps_the_op(
// CHECK-NEXT: "oneflow.max_pool_1d"
func.func @one_result_keeps_the_op(%x: tensor<1x1x4xf32>) -> tensor<1x1x2xi64> {
  %y, %i = "oneflow.max_pool_1d"(%x) {kernel_size = [2], stride = [2], padding = [0], dilation = [1]} : (tensor<1x1x4xf32>) -> (tensor<1x1x2xf32>, tensor<1x1x2xi64>)
  return %i : tensor<1x1x2xi64>
}
