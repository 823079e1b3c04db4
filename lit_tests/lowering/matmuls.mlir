// RUN: %opt --lower-to-linalg | %reparse | FileCheck %s

// CHECK-LABEL: @matmul(
// CHECK: %[[CONSTANT:.+]] = arith.constant 0.000000e+00 : f32
// CHECK: linalg.fill ins(%[[CONSTANT]] : f32)
// CHECK: linalg.generic {{.*}}(d0, d2){{.*}}(d1, d2){{.*}}(d0, d1){{.*}}"reduction"
// CHECK: (%[[IN:.+]]: f32, %[[IN2:.+]]: f32, %[[IN3:.+]]: f32):
// CHECK: %[[MULF:.+]] = arith.mulf %[[IN]], %[[IN2]]
// CHECK: arith.addf %[[IN3]], %[[MULF]]
// CHECK: linalg.generic
// CHECK: (%[[IN4:.+]]: f32, %{{.+}}: f32):
// CHECK: %[[CONSTANT2:.+]] = arith.constant 5.000000e-01 : f32
// CHECK: arith.mulf %[[IN4]], %[[CONSTANT2]]
func.func @matmul(%a: tensor<2x3xf32>, %b: tensor<4x3xf32>) -> tensor<2x4xf32> {
  %0 = "oneflow.matmul"(%a, %b) {transpose_b = true, alpha = 0.5} : (tensor<2x3xf32>, tensor<4x3xf32>) -> tensor<2x4xf32>
  return %0 : tensor<2x4xf32>
}

// CHECK-LABEL: @batch_matmul(
// CHECK: %[[CONSTANT:.+]] = arith.constant 0.000000e+00 : f32
// CHECK: linalg.fill ins(%[[CONSTANT]] : f32)
// CHECK: linalg.generic {{.*}}(d0, d3, d1){{.*}}(d0, d3, d2){{.*}}(d0, d1, d2){{.*}}"reduction"
// CHECK: (%[[IN:.+]]: f32, %[[IN2:.+]]: f32, %[[IN3:.+]]: f32):
// CHECK: %[[MULF:.+]] = arith.mulf %[[IN]], %[[IN2]]
// CHECK: arith.addf %[[IN3]], %[[MULF]]
func.func @batch_matmul(%a: tensor<5x6x3x2xf32>, %b: tensor<5x6x3x4xf32>) -> tensor<5x6x2x4xf32> {
  %0 = "oneflow.batch_matmul"(%a, %b) {transpose_a = true} : (tensor<5x6x3x2xf32>, tensor<5x6x3x4xf32>) -> tensor<5x6x2x4xf32>
  return %0 : tensor<5x6x2x4xf32>
}

// CHECK-LABEL: @broadcast_matmul(
// CHECK: %[[CONSTANT:.+]] = arith.constant 0.000000e+00 : f32
// CHECK: linalg.fill ins(%[[CONSTANT]] : f32)
// CHECK: linalg.generic {{.*}}(d0, d2){{.*}}(d2, d1){{.*}}(d0, d1){{.*}}"reduction"
// CHECK: (%[[IN:.+]]: f32, %[[IN2:.+]]: f32, %[[IN3:.+]]: f32):
// CHECK: %[[MULF:.+]] = arith.mulf %[[IN]], %[[IN2]]
// CHECK: arith.addf %[[IN3]], %[[MULF]]
func.func @broadcast_matmul(%a: tensor<5x2x3xf32>, %b: tensor<3x4xf32>) -> tensor<5x2x4xf32> {
  %0 = "oneflow.broadcast_matmul"(%a, %b) : (tensor<5x2x3xf32>, tensor<3x4xf32>) -> tensor<5x2x4xf32>
  return %0 : tensor<5x2x4xf32>
}
