// A convolution that gets no kernel of ours must reach IREE's tiled matmul kernel: any other form
// is several times slower.
// RUN: oneflow-opt --optimize --disable conv-kernel --disable matmul-kernel --lower-to-linalg %s -o %t.mlir
// RUN: %compile_for_avx2 %t.mlir --compile-to=executable-configurations | FileCheck %s

// CHECK: {{linalg.mmt4d|iree_uk_mmt4d}}
func.func @convolution(%x: tensor<1x16x14x14xf32>, %w: tensor<32x16x3x3xf32>) -> tensor<1x32x14x14xf32> {
  %0 = "oneflow.conv2d"(%x, %w) {kernel_size = [3, 3], strides = [1, 1], dilation_rate = [1, 1], padding_before = [1, 1]} : (tensor<1x16x14x14xf32>, tensor<32x16x3x3xf32>) -> tensor<1x32x14x14xf32>
  return %0 : tensor<1x32x14x14xf32>
}
