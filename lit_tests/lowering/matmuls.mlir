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

// CHECK-LABEL: @dot(
// CHECK: linalg.generic {{.*}}(d0) -> (){{.*}}["reduction"]
// CHECK: arith.mulf
// CHECK: arith.addf
func.func @dot(%a: tensor<3xf32>, %b: tensor<3xf32>) -> tensor<f32> {
  %0 = "oneflow.dot"(%a, %b) : (tensor<3xf32>, tensor<3xf32>) -> tensor<f32>
  return %0 : tensor<f32>
}

// CHECK-LABEL: @matrix_vector_product(
// CHECK: linalg.generic {{.*}}-> (d0, d1){{.*}}-> (d1){{.*}}-> (d0){{.*}}"reduction"
// CHECK: arith.mulf
// CHECK: arith.addf
func.func @matrix_vector_product(%a: tensor<2x3xf32>, %b: tensor<3xf32>) -> tensor<2xf32> {
  %0 = "oneflow.matrix_vector_product"(%a, %b) : (tensor<2x3xf32>, tensor<3xf32>) -> tensor<2xf32>
  return %0 : tensor<2xf32>
}

// CHECK-LABEL: @vector_matrix_product(
// CHECK: linalg.generic {{.*}}-> (d1){{.*}}-> (d1, d0){{.*}}-> (d0){{.*}}"reduction"
// CHECK: arith.mulf
// CHECK: arith.addf
func.func @vector_matrix_product(%a: tensor<2xf32>, %b: tensor<2x3xf32>) -> tensor<3xf32> {
  %0 = "oneflow.vector_matrix_product"(%a, %b) : (tensor<2xf32>, tensor<2x3xf32>) -> tensor<3xf32>
  return %0 : tensor<3xf32>
}
