// RUN: oneflow-opt --optimize --lower-to-linalg %s -o %t.mlir
// RUN: %compile_for_avx2 %t.mlir --compile-to=flow | FileCheck %s

// Three convolutions, and the padding of the second.
// CHECK-LABEL: func public @bottleneck(
// CHECK-COUNT-4: flow.dispatch
// CHECK-NOT: flow.dispatch
// CHECK: return
func.func @bottleneck(%x: tensor<1x7x7x32xf32>) -> tensor<1x7x7x32xf32> {
  %w0 = "oneflow.variable"() {op_name = "w0", value = dense<1.0> : tensor<8x1x1x32xf32>} : () -> tensor<8x1x1x32xf32>
  %b0 = "oneflow.variable"() {op_name = "b0", value = dense<1.0> : tensor<8xf32>} : () -> tensor<8xf32>
  %0 = "oneflow.conv2d"(%x, %w0, %b0) {kernel_size = [1, 1], strides = [1, 1], dilation_rate = [1, 1], padding_before = [0, 0], data_format = "channels_last"} : (tensor<1x7x7x32xf32>, tensor<8x1x1x32xf32>, tensor<8xf32>) -> tensor<1x7x7x8xf32>
  %1 = "oneflow.relu"(%0) : (tensor<1x7x7x8xf32>) -> tensor<1x7x7x8xf32>
  %w2 = "oneflow.variable"() {op_name = "w2", value = dense<1.0> : tensor<8x3x3x8xf32>} : () -> tensor<8x3x3x8xf32>
  %b2 = "oneflow.variable"() {op_name = "b2", value = dense<1.0> : tensor<8xf32>} : () -> tensor<8xf32>
  %2 = "oneflow.conv2d"(%1, %w2, %b2) {kernel_size = [3, 3], strides = [1, 1], dilation_rate = [1, 1], padding_before = [1, 1], data_format = "channels_last"} : (tensor<1x7x7x8xf32>, tensor<8x3x3x8xf32>, tensor<8xf32>) -> tensor<1x7x7x8xf32>
  %3 = "oneflow.relu"(%2) : (tensor<1x7x7x8xf32>) -> tensor<1x7x7x8xf32>
  %w4 = "oneflow.variable"() {op_name = "w4", value = dense<1.0> : tensor<32x1x1x8xf32>} : () -> tensor<32x1x1x8xf32>
  %b4 = "oneflow.variable"() {op_name = "b4", value = dense<1.0> : tensor<32xf32>} : () -> tensor<32xf32>
  %4 = "oneflow.conv2d"(%3, %w4, %b4) {kernel_size = [1, 1], strides = [1, 1], dilation_rate = [1, 1], padding_before = [0, 0], data_format = "channels_last"} : (tensor<1x7x7x8xf32>, tensor<32x1x1x8xf32>, tensor<32xf32>) -> tensor<1x7x7x32xf32>
  %5 = "oneflow.add_n"(%4, %x) : (tensor<1x7x7x32xf32>, tensor<1x7x7x32xf32>) -> tensor<1x7x7x32xf32>
  %6 = "oneflow.relu"(%5) : (tensor<1x7x7x32xf32>) -> tensor<1x7x7x32xf32>
  return %6 : tensor<1x7x7x32xf32>
}

// Four linear layers, attention and two layer norms.
// CHECK-LABEL: func public @transformer_layer(
// CHECK-COUNT-7: flow.dispatch
// CHECK-NOT: flow.dispatch
// CHECK: return
func.func @transformer_layer(%x: tensor<2x5x16xf32>, %mask: tensor<2x1x1x5xf32>) -> tensor<2x5x16xf32> {
  %gamma = "oneflow.variable"() {op_name = "gamma", value = dense<1.0> : tensor<16xf32>} : () -> tensor<16xf32>
  %beta = "oneflow.variable"() {op_name = "beta", value = dense<1.0> : tensor<16xf32>} : () -> tensor<16xf32>
  %bias = "oneflow.variable"() {op_name = "bias", value = dense<1.0> : tensor<32xf32>} : () -> tensor<32xf32>
  %w0 = "oneflow.variable"() {op_name = "w0", value = dense<1.0> : tensor<48x16xf32>} : () -> tensor<48x16xf32>
  %0 = "oneflow.broadcast_matmul"(%x, %w0) {transpose_b = true} : (tensor<2x5x16xf32>, tensor<48x16xf32>) -> tensor<2x5x48xf32>
  %1 = "oneflow.attention_scores"(%0, %0) {heads = 2, head_size = 8, query_stride = 8, key_offset = 16, key_stride = 8} : (tensor<2x5x48xf32>, tensor<2x5x48xf32>) -> tensor<2x2x5x5xf32>
  %2 = "oneflow.masked_softmax"(%1, %mask) {steps = ["add"]} : (tensor<2x2x5x5xf32>, tensor<2x1x1x5xf32>) -> tensor<2x2x5x5xf32>
  %3 = "oneflow.attention_context"(%2, %0) {heads = 2, head_size = 8, value_offset = 32, value_stride = 8} : (tensor<2x2x5x5xf32>, tensor<2x5x48xf32>) -> tensor<2x5x16xf32>
  %w4 = "oneflow.variable"() {op_name = "w4", value = dense<1.0> : tensor<16x16xf32>} : () -> tensor<16x16xf32>
  %4 = "oneflow.broadcast_matmul"(%3, %w4) {transpose_b = true} : (tensor<2x5x16xf32>, tensor<16x16xf32>) -> tensor<2x5x16xf32>
  %5 = "oneflow.add_n"(%4, %x) : (tensor<2x5x16xf32>, tensor<2x5x16xf32>) -> tensor<2x5x16xf32>
  %6 = "oneflow.layer_normalization"(%5, %gamma, %beta) {axis = 2, epsilon = 0.5} : (tensor<2x5x16xf32>, tensor<16xf32>, tensor<16xf32>) -> tensor<2x5x16xf32>
  %w7 = "oneflow.variable"() {op_name = "w7", value = dense<1.0> : tensor<32x16xf32>} : () -> tensor<32x16xf32>
  %7 = "oneflow.broadcast_matmul"(%6, %w7) {transpose_b = true} : (tensor<2x5x16xf32>, tensor<32x16xf32>) -> tensor<2x5x32xf32>
  %8 = "oneflow.bias_gelu"(%7, %bias) {approximation = "none"} : (tensor<2x5x32xf32>, tensor<32xf32>) -> tensor<2x5x32xf32>
  %w9 = "oneflow.variable"() {op_name = "w9", value = dense<1.0> : tensor<16x32xf32>} : () -> tensor<16x32xf32>
  %9 = "oneflow.broadcast_matmul"(%8, %w9) {transpose_b = true} : (tensor<2x5x32xf32>, tensor<16x32xf32>) -> tensor<2x5x16xf32>
  %10 = "oneflow.add_n"(%9, %6) : (tensor<2x5x16xf32>, tensor<2x5x16xf32>) -> tensor<2x5x16xf32>
  %11 = "oneflow.layer_normalization"(%10, %gamma, %beta) {axis = 2, epsilon = 0.5} : (tensor<2x5x16xf32>, tensor<16xf32>, tensor<16xf32>) -> tensor<2x5x16xf32>
  return %11 : tensor<2x5x16xf32>
}
