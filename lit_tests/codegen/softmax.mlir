// RUN: oneflow-opt --optimize --lower-to-linalg %s -o %t.mlir
// RUN: %compile_for_avx2 %t.mlir --compile-to=flow | FileCheck %s

// These mask a maximum's last vector wrongly. Our workaround hides the softmax from their fusion.
// XFAIL: llvm-20, llvm-22, llvm-23

// CHECK-LABEL: func public @softmax(
// CHECK: flow.dispatch
// CHECK-NOT: flow.dispatch
// CHECK: return
func.func @softmax(%x: tensor<64x128xf32>) -> tensor<64x128xf32> {
  %0 = "oneflow.softmax"(%x) : (tensor<64x128xf32>) -> tensor<64x128xf32>
  return %0 : tensor<64x128xf32>
}
