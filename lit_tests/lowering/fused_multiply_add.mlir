// Without the instruction it would be a call, which IREE's runtime lacks for float64.
// RUN: %opt --lower-to-linalg --target x86-64-avx2 | %reparse | FileCheck %s --check-prefix=FUSED
// RUN: %opt --lower-to-linalg --target x86-64 | %reparse | FileCheck %s

// FUSED: math.fma
// CHECK-NOT: math.fma
// CHECK: return
func.func @exp(%a: tensor<8xf64>) -> tensor<8xf64> {
  %0 = "oneflow.exp"(%a) : (tensor<8xf64>) -> tensor<8xf64>
  return %0 : tensor<8xf64>
}
