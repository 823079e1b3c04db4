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

// With headroom, two steps share the widening of their sum.
// RUN: cat %t.avx2/*.s | FileCheck %s --check-prefix=BYTES
// BYTES-COUNT-12: vpmaddubsw {{.*}}ymm
func.func @with_headroom(%x: tensor<12x256xi8>, %w: tensor<2x64x16x4xi8>, %starts: tensor<32xi32>) -> tensor<12x32xf32> {
  %0 = "oneflow.packed_matmul"(%x, %w, %starts) {filters = 32, rows = 3, lanes = 8, dot_product = "pmaddubsw"} : (tensor<12x256xi8>, tensor<2x64x16x4xi8>, tensor<32xi32>) -> tensor<12x32xf32>
  return %0 : tensor<12x32xf32>
}
