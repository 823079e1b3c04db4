// RUN: oneflow-opt --optimize --lower-to-linalg %s -o %t.mlir
// RUN: %compile_for_avx2 %t.mlir --compile-to=flow | FileCheck %s

// CHECK-LABEL: func public @elementwise_chain(
// CHECK: flow.dispatch
// CHECK-NOT: flow.dispatch
// CHECK: return
func.func @elementwise_chain(%x: tensor<64x64xf32>, %y: tensor<64xf32>) -> tensor<64x64xf32> {
  %0 = "oneflow.broadcast_mul"(%x, %y) : (tensor<64x64xf32>, tensor<64xf32>) -> tensor<64x64xf32>
  %1 = "oneflow.add_n"(%0, %x) : (tensor<64x64xf32>, tensor<64x64xf32>) -> tensor<64x64xf32>
  %2 = "oneflow.relu"(%1) : (tensor<64x64xf32>) -> tensor<64x64xf32>
  return %2 : tensor<64x64xf32>
}

// The bias and the activation cost no pass over memory of their own.
// CHECK-LABEL: func public @depthwise_bias_relu(
// CHECK: flow.dispatch
// CHECK-NOT: flow.dispatch
// CHECK: return
func.func @depthwise_bias_relu(%x: tensor<1x16x16x32xf32>) -> tensor<1x14x14x32xf32> {
  %w = "oneflow.variable"() {op_name = "w"} : () -> tensor<32x3x3x1xf32>
  %b = "oneflow.variable"() {op_name = "b"} : () -> tensor<32xf32>
  %0 = "oneflow.conv2d"(%x, %w, %b) {kernel_size = [3, 3], strides = [1, 1], dilation_rate = [1, 1], padding_before = [0, 0], groups = 32, data_format = "channels_last"} : (tensor<1x16x16x32xf32>, tensor<32x3x3x1xf32>, tensor<32xf32>) -> tensor<1x14x14x32xf32>
  %1 = "oneflow.relu"(%0) : (tensor<1x14x14x32xf32>) -> tensor<1x14x14x32xf32>
  return %1 : tensor<1x14x14x32xf32>
}
