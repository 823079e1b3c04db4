// Without VNNI, each step of the int8 kernel multiplies pairs.
// RUN: oneflow-opt --lower-to-linalg %s -o %t.mlir
// RUN: rm -rf %t.avx2
// RUN: %compile_for_avx2 %t.mlir --iree-hal-dump-executable-intermediates-to=%t.avx2 -o %t.vmfb
// RUN: cat %t.avx2/*.s | FileCheck %s

// CHECK-COUNT-12: vpmaddwd {{.*}}ymm
func.func @linear(%x: tensor<12x256xi8>, %w: tensor<2x128x16x2xi8>) -> tensor<12x32xf32> {
  %0 = "oneflow.packed_matmul"(%x, %w) {filters = 32, rows = 6, lanes = 8, dot_product = "pmaddwd"} : (tensor<12x256xi8>, tensor<2x128x16x2xi8>) -> tensor<12x32xf32>
  return %0 : tensor<12x32xf32>
}
