// An int8 convolution that our own kernel does not take must reach IREE's tiled matmul kernel, with its operands still in int8.
// RUN: oneflow-opt --optimize --lower-to-linalg %s -o %t.mlir
// RUN: %compile_for_avx2 %t.mlir --compile-to=executable-configurations | FileCheck %s

// CHECK: {{linalg.mmt4d|iree_uk_mmt4d}}{{.*}}xi8>, tensor<{{.*}}xi8>) outs({{.*}}xi32>)
func.func @convolution(%x: tensor<1x16x14x14xi8>) -> tensor<1x32x12x12xi32> {
  %w = "oneflow.variable"() {op_name = "w", value = dense<1> : tensor<32x16x3x3xi8>} : () -> tensor<32x16x3x3xi8>
  %0 = "oneflow.integer_conv"(%x, %w) {kernel_size = [3, 3], strides = [1, 1], dilation_rate = [1, 1], padding_before = [0, 0]} : (tensor<1x16x14x14xi8>, tensor<32x16x3x3xi8>) -> tensor<1x32x12x12xi32>
  return %0 : tensor<1x32x12x12xi32>
}
