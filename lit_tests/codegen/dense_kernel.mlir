// The inner loop of our dense kernel must keep AVX2's tile in registers. For each term it loads two
// vectors and six elements, and does twelve 256-bit fused multiply-adds.
// RUN: rm -rf %t && oneflow-opt --lower-to-linalg %s -o %t.mlir
// RUN: %compile_for_avx2 %t.mlir --iree-hal-dump-executable-intermediates-to=%t -o %t.vmfb
// RUN: cat %t/*.s | FileCheck %s
// RUN: cat %t/*.s | FileCheck %s --check-prefix=SPILLS

// CHECK-COUNT-12: vfmadd{{[0-9]+}}ps {{.*}}ymm
// SPILLS: vfmadd
// SPILLS-NOT: {{%r[sb]p\), %ymm|%ymm[0-9]+, .*%r[sb]p\)}}
// SPILLS: {{j[a-z]+}} .LBB
func.func @linear(%x: tensor<60x128xf32>, %w: tensor<6x128x16xf32>) -> tensor<60x96xf32> {
  %0 = "oneflow.packed_matmul"(%x, %w) {filters = 96, rows = 6, lanes = 8} : (tensor<60x128xf32>, tensor<6x128x16xf32>) -> tensor<60x96xf32>
  return %0 : tensor<60x96xf32>
}
