// RUN: %opt --fold-batch-norm --fold-constants --print-weights | %reparse | FileCheck %s

// In each function, gamma / sqrt(variance + epsilon) is [2, 1/2].

// CHECK-LABEL: @conv_with_bias(
// CHECK: %[[WEIGHT:.+]] = "oneflow.variable"{{.*}}1.600000e+01{{.*}}4.000000e+00
// CHECK: %[[CONV:.+]] = "oneflow.conv"(%arg0, %[[WEIGHT]])
// CHECK: %[[SHIFT:.+]] = "oneflow.variable"{{.*}}1.400000e+01{{.*}}2.200000e+01{{.*}} -> tensor<2x1x1xf32>
// CHECK-NEXT: %[[SUM:.+]] = "oneflow.add"(%[[CONV]], %[[SHIFT]])
// CHECK-NEXT: return %[[SUM]]
func.func @conv_with_bias(%x: tensor<1x1x3x3xf32>) -> tensor<1x2x3x3xf32> {
  %w = "oneflow.variable"() {op_name = "w", value = dense<8.0> : tensor<2x1x1x1xf32>} : () -> tensor<2x1x1x1xf32>
  %0 = "oneflow.conv2d"(%x, %w) {kernel_size = [1, 1], strides = [1, 1], dilation_rate = [1, 1], padding_before = [0, 0]} : (tensor<1x1x3x3xf32>, tensor<2x1x1x1xf32>) -> tensor<1x2x3x3xf32>
  %b = "oneflow.variable"() {op_name = "b", value = dense<[3.0, 6.0]> : tensor<2xf32>} : () -> tensor<2xf32>
  %1 = "oneflow.bias_add"(%0, %b) {axis = 1} : (tensor<1x2x3x3xf32>, tensor<2xf32>) -> tensor<1x2x3x3xf32>
  %mean = "oneflow.variable"() {op_name = "mean", value = dense<[1.0, 2.0]> : tensor<2xf32>} : () -> tensor<2xf32>
  %variance = "oneflow.variable"() {op_name = "variance", value = dense<[3.0, 15.0]> : tensor<2xf32>} : () -> tensor<2xf32>
  %gamma = "oneflow.variable"() {op_name = "gamma", value = dense<[4.0, 2.0]> : tensor<2xf32>} : () -> tensor<2xf32>
  %beta = "oneflow.variable"() {op_name = "beta", value = dense<[10.0, 20.0]> : tensor<2xf32>} : () -> tensor<2xf32>
  %2 = "oneflow.normalization"(%1, %mean, %variance, %gamma, %beta) {axis = 1, epsilon = 1.0} : (tensor<1x2x3x3xf32>, tensor<2xf32>, tensor<2xf32>, tensor<2xf32>, tensor<2xf32>) -> tensor<1x2x3x3xf32>
  return %2 : tensor<1x2x3x3xf32>
}

// CHECK-LABEL: @linear(
// CHECK-DAG: dense<[1.400000e+01, 2.200000e+01]>
// CHECK-DAG: 1.600000e+01], [4.000000e+00
// CHECK-NOT: normalization
func.func @linear(%x: tensor<3x1xf32>) -> tensor<3x2xf32> {
  %w = "oneflow.variable"() {op_name = "w", value = dense<8.0> : tensor<2x1xf32>} : () -> tensor<2x1xf32>
  %0 = "oneflow.matmul"(%x, %w) {transpose_b = true} : (tensor<3x1xf32>, tensor<2x1xf32>) -> tensor<3x2xf32>
  %b = "oneflow.variable"() {op_name = "b", value = dense<[3.0, 6.0]> : tensor<2xf32>} : () -> tensor<2xf32>
  %1 = "oneflow.broadcast_add"(%0, %b) : (tensor<3x2xf32>, tensor<2xf32>) -> tensor<3x2xf32>
  %mean = "oneflow.variable"() {op_name = "mean", value = dense<[1.0, 2.0]> : tensor<2xf32>} : () -> tensor<2xf32>
  %variance = "oneflow.variable"() {op_name = "variance", value = dense<[3.0, 15.0]> : tensor<2xf32>} : () -> tensor<2xf32>
  %gamma = "oneflow.variable"() {op_name = "gamma", value = dense<[4.0, 2.0]> : tensor<2xf32>} : () -> tensor<2xf32>
  %beta = "oneflow.variable"() {op_name = "beta", value = dense<[10.0, 20.0]> : tensor<2xf32>} : () -> tensor<2xf32>
  %2 = "oneflow.normalization"(%1, %mean, %variance, %gamma, %beta) {axis = 1, epsilon = 1.0} : (tensor<3x2xf32>, tensor<2xf32>, tensor<2xf32>, tensor<2xf32>, tensor<2xf32>) -> tensor<3x2xf32>
  return %2 : tensor<3x2xf32>
}

// CHECK-LABEL: @matmul_scales_columns(
// CHECK-DAG: dense<[8.000000e+00, 1.900000e+01]>
// CHECK-DAG: 1.600000e+01, 4.000000e+00
// CHECK-NOT: normalization
func.func @matmul_scales_columns(%x: tensor<3x1xf32>) -> tensor<3x2xf32> {
  %w = "oneflow.variable"() {op_name = "w", value = dense<8.0> : tensor<1x2xf32>} : () -> tensor<1x2xf32>
  %0 = "oneflow.matmul"(%x, %w) : (tensor<3x1xf32>, tensor<1x2xf32>) -> tensor<3x2xf32>
  %mean = "oneflow.variable"() {op_name = "mean", value = dense<[1.0, 2.0]> : tensor<2xf32>} : () -> tensor<2xf32>
  %variance = "oneflow.variable"() {op_name = "variance", value = dense<[3.0, 15.0]> : tensor<2xf32>} : () -> tensor<2xf32>
  %gamma = "oneflow.variable"() {op_name = "gamma", value = dense<[4.0, 2.0]> : tensor<2xf32>} : () -> tensor<2xf32>
  %beta = "oneflow.variable"() {op_name = "beta", value = dense<[10.0, 20.0]> : tensor<2xf32>} : () -> tensor<2xf32>
  %1 = "oneflow.normalization"(%0, %mean, %variance, %gamma, %beta) {axis = 1, epsilon = 1.0} : (tensor<3x2xf32>, tensor<2xf32>, tensor<2xf32>, tensor<2xf32>, tensor<2xf32>) -> tensor<3x2xf32>
  return %1 : tensor<3x2xf32>
}

// CHECK-LABEL: @not_across_the_rows_of_a_linear(
// CHECK: "oneflow.normalization"
func.func @not_across_the_rows_of_a_linear(%x: tensor<1x2x2xf32>) -> tensor<1x2x2xf32> {
  %w = "oneflow.variable"() {op_name = "w", value = dense<8.0> : tensor<2x2xf32>} : () -> tensor<2x2xf32>
  %0 = "oneflow.broadcast_matmul"(%x, %w) : (tensor<1x2x2xf32>, tensor<2x2xf32>) -> tensor<1x2x2xf32>
  %mean = "oneflow.variable"() {op_name = "mean", value = dense<[1.0, 2.0]> : tensor<2xf32>} : () -> tensor<2xf32>
  %variance = "oneflow.variable"() {op_name = "variance", value = dense<[3.0, 15.0]> : tensor<2xf32>} : () -> tensor<2xf32>
  %gamma = "oneflow.variable"() {op_name = "gamma", value = dense<[4.0, 2.0]> : tensor<2xf32>} : () -> tensor<2xf32>
  %beta = "oneflow.variable"() {op_name = "beta", value = dense<[10.0, 20.0]> : tensor<2xf32>} : () -> tensor<2xf32>
  %1 = "oneflow.normalization"(%0, %mean, %variance, %gamma, %beta) {axis = 1, epsilon = 1.0} : (tensor<1x2x2xf32>, tensor<2xf32>, tensor<2xf32>, tensor<2xf32>, tensor<2xf32>) -> tensor<1x2x2xf32>
  return %1 : tensor<1x2x2xf32>
}

// CHECK-LABEL: @not_with_another_user(
// CHECK: "oneflow.normalization"
func.func @not_with_another_user(%x: tensor<1x1x3x3xf32>) -> (tensor<1x2x3x3xf32>, tensor<1x2x3x3xf32>) {
  %w = "oneflow.variable"() {op_name = "w", value = dense<8.0> : tensor<2x1x1x1xf32>} : () -> tensor<2x1x1x1xf32>
  %0 = "oneflow.conv2d"(%x, %w) {kernel_size = [1, 1], strides = [1, 1], dilation_rate = [1, 1], padding_before = [0, 0]} : (tensor<1x1x3x3xf32>, tensor<2x1x1x1xf32>) -> tensor<1x2x3x3xf32>
  %mean = "oneflow.variable"() {op_name = "mean", value = dense<[1.0, 2.0]> : tensor<2xf32>} : () -> tensor<2xf32>
  %variance = "oneflow.variable"() {op_name = "variance", value = dense<[3.0, 15.0]> : tensor<2xf32>} : () -> tensor<2xf32>
  %gamma = "oneflow.variable"() {op_name = "gamma", value = dense<[4.0, 2.0]> : tensor<2xf32>} : () -> tensor<2xf32>
  %beta = "oneflow.variable"() {op_name = "beta", value = dense<[10.0, 20.0]> : tensor<2xf32>} : () -> tensor<2xf32>
  %1 = "oneflow.normalization"(%0, %mean, %variance, %gamma, %beta) {axis = 1, epsilon = 1.0} : (tensor<1x2x3x3xf32>, tensor<2xf32>, tensor<2xf32>, tensor<2xf32>, tensor<2xf32>) -> tensor<1x2x3x3xf32>
  return %1, %0 : tensor<1x2x3x3xf32>, tensor<1x2x3x3xf32>
}
