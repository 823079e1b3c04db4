// RUN: %opt --optimize | %reparse | FileCheck %s

// CHECK-LABEL: @conv_batch_norm_relu(
// CHECK: "oneflow.interleave"(%arg0)
// CHECK-NOT: {{"oneflow.transpose"|normalization}}
// CHECK: "oneflow.packed_conv"{{.*}} post_ops = ["add", "relu"]
// CHECK-NEXT: "oneflow.transpose"
// CHECK-NEXT: return
func.func @conv_batch_norm_relu(%x: tensor<1x3x8x8xf32>) -> tensor<1x2x8x8xf32> {
  %w = "oneflow.variable"() {op_name = "w", value = dense<1.0> : tensor<2x3x3x3xf32>} : () -> tensor<2x3x3x3xf32>
  %0 = "oneflow.conv2d"(%x, %w) {kernel_size = [3, 3], strides = [1, 1], dilation_rate = [1, 1], padding_before = [1, 1]} : (tensor<1x3x8x8xf32>, tensor<2x3x3x3xf32>) -> tensor<1x2x8x8xf32>
  %mean = "oneflow.variable"() {op_name = "mean", value = dense<[1.0, 2.0]> : tensor<2xf32>} : () -> tensor<2xf32>
  %variance = "oneflow.variable"() {op_name = "variance", value = dense<[3.0, 15.0]> : tensor<2xf32>} : () -> tensor<2xf32>
  %gamma = "oneflow.variable"() {op_name = "gamma", value = dense<[4.0, 2.0]> : tensor<2xf32>} : () -> tensor<2xf32>
  %beta = "oneflow.variable"() {op_name = "beta", value = dense<[10.0, 20.0]> : tensor<2xf32>} : () -> tensor<2xf32>
  %1 = "oneflow.normalization"(%0, %mean, %variance, %gamma, %beta) {axis = 1, epsilon = 1.0} : (tensor<1x2x8x8xf32>, tensor<2xf32>, tensor<2xf32>, tensor<2xf32>, tensor<2xf32>) -> tensor<1x2x8x8xf32>
  %2 = "oneflow.relu"(%1) : (tensor<1x2x8x8xf32>) -> tensor<1x2x8x8xf32>
  return %2 : tensor<1x2x8x8xf32>
}

// -----

// CHECK-LABEL: @without_a_kernel(
// CHECK: "oneflow.transpose"(%arg0)
// CHECK: "oneflow.im2col"
// CHECK-NOT: "oneflow.transpose"
// CHECK: "oneflow.matmul"
// CHECK-NOT: normalization
// CHECK: "oneflow.add"
// CHECK-NEXT: "oneflow.relu"
// CHECK-NEXT: "oneflow.transpose"
// CHECK-NEXT: return
func.func @without_a_kernel(%x: tensor<1x3x8x8xf64>) -> tensor<1x2x8x8xf64> {
  %w = "oneflow.variable"() {op_name = "w", value = dense<1.0> : tensor<2x3x3x3xf64>} : () -> tensor<2x3x3x3xf64>
  %0 = "oneflow.conv2d"(%x, %w) {kernel_size = [3, 3], strides = [1, 1], dilation_rate = [1, 1], padding_before = [1, 1]} : (tensor<1x3x8x8xf64>, tensor<2x3x3x3xf64>) -> tensor<1x2x8x8xf64>
  %mean = "oneflow.variable"() {op_name = "mean", value = dense<[1.0, 2.0]> : tensor<2xf64>} : () -> tensor<2xf64>
  %variance = "oneflow.variable"() {op_name = "variance", value = dense<[3.0, 15.0]> : tensor<2xf64>} : () -> tensor<2xf64>
  %gamma = "oneflow.variable"() {op_name = "gamma", value = dense<[4.0, 2.0]> : tensor<2xf64>} : () -> tensor<2xf64>
  %beta = "oneflow.variable"() {op_name = "beta", value = dense<[10.0, 20.0]> : tensor<2xf64>} : () -> tensor<2xf64>
  %1 = "oneflow.normalization"(%0, %mean, %variance, %gamma, %beta) {axis = 1, epsilon = 1.0} : (tensor<1x2x8x8xf64>, tensor<2xf64>, tensor<2xf64>, tensor<2xf64>, tensor<2xf64>) -> tensor<1x2x8x8xf64>
  %2 = "oneflow.relu"(%1) : (tensor<1x2x8x8xf64>) -> tensor<1x2x8x8xf64>
  return %2 : tensor<1x2x8x8xf64>
}
