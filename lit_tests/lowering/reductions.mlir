// RUN: %opt --lower-to-linalg | %reparse | FileCheck %s

// CHECK-LABEL: @reduce_sum(
// CHECK: %[[CONSTANT:.+]] = arith.constant 0.000000e+00 : f32
// CHECK: linalg.fill ins(%[[CONSTANT]] : f32)
// CHECK: linalg.generic {{.*}}(d1, d0, d2){{.*}}(d0){{.*}}"reduction"{{.*}}"reduction"
// CHECK: (%[[IN:.+]]: f32, %[[IN2:.+]]: f32):
// CHECK: arith.addf %[[IN2]], %[[IN]]
func.func @reduce_sum(%a: tensor<2x3x4xf32>) -> tensor<1x3x1xf32> {
  %0 = "oneflow.reduce_sum"(%a) {axis = [0, 2], keepdims = true} : (tensor<2x3x4xf32>) -> tensor<1x3x1xf32>
  return %0 : tensor<1x3x1xf32>
}
