// With VNNI, one instruction adds four products to each sum, and the sums stay in registers.
// RUN: rm -rf %t && oneflow-opt --lower-to-linalg %s -o %t.mlir
// RUN: %compile_for_avx2 %t.mlir --iree-llvmcpu-target-cpu=cascadelake --iree-hal-dump-executable-intermediates-to=%t -o %t.vmfb
// RUN: cat %t/*.s | FileCheck %s

// CHECK: vpdpbusd
// CHECK-NOT: %r{{[sb]}}p)
// CHECK-COUNT-23: vpdpbusd {{.*}}zmm
func.func @linear(%x: tensor<12x256xui8>, %w: tensor<2x64x64x4xi8>, %starts: tensor<128xi32>) -> tensor<12x128xf32> {
  %0 = "oneflow.packed_matmul"(%x, %w, %starts) {filters = 128, rows = 6, lanes = 16, dot_product = "avx512-vnni"} : (tensor<12x256xui8>, tensor<2x64x64x4xi8>, tensor<128xi32>) -> tensor<12x128xf32>
  return %0 : tensor<12x128xf32>
}
