// LLVM must give the matmul kernel 256-bit fused multiply-adds.
// RUN: rm -rf %t && oneflow-opt --optimize --lower-to-linalg %s -o %t.mlir
// RUN: %compile_for_avx2 %t.mlir --iree-hal-dump-executable-intermediates-to=%t -o %t.vmfb
// RUN: cat %t/*.s | FileCheck %s

// CHECK-COUNT-8: vfmadd{{[0-9]+}}ps {{.*}}ymm
func.func @matmul(%a: tensor<64x128xf32>, %b: tensor<96x128xf32>) -> tensor<64x96xf32> {
  %0 = "oneflow.matmul"(%a, %b) {transpose_b = true} : (tensor<64x128xf32>, tensor<96x128xf32>) -> tensor<64x96xf32>
  return %0 : tensor<64x96xf32>
}
