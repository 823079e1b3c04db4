// RUN: %opt --lower-to-linalg | %reparse | FileCheck %s

// CHECK-LABEL: @elementwise(
// CHECK: arith.constant 0 : index
// CHECK: linalg.generic {{.*}}(d0, d1){{.*}}(d1){{.*}}(d0, d1)
// CHECK: (%[[IN:.+]]: f32, %[[IN2:.+]]: f32, %{{.+}}: f32):
// CHECK: arith.addf %[[IN]], %[[IN2]]
func.func @elementwise(%a: tensor<?x4xf32>, %b: tensor<4xf32>) -> tensor<?x4xf32> {
  %0 = "oneflow.broadcast_add"(%a, %b) : (tensor<?x4xf32>, tensor<4xf32>) -> tensor<?x4xf32>
  return %0 : tensor<?x4xf32>
}

// CHECK-LABEL: @matmul(
// CHECK-SAME: %[[ARG:.+]]: tensor<?x?x3xf32>, %{{.+}}: tensor<3x4xf32>
// CHECK: arith.constant 0 : index
// CHECK: arith.constant 1 : index
// CHECK: %[[MULI:.+]] = arith.muli %{{.+}}, %{{.+}}
// CHECK: flow.tensor.reshape %[[ARG]] {{.*}} -> tensor<?x3xf32>{{.}}%[[MULI]]
// CHECK: %[[CONSTANT4:.+]] = arith.constant 0.000000e+00 : f32
// CHECK: linalg.fill ins(%[[CONSTANT4]] : f32)
// CHECK: linalg.generic {{.*}}(d0, d2){{.*}}(d2, d1){{.*}}(d0, d1){{.*}}"reduction"
// CHECK: (%[[IN:.+]]: f32, %[[IN2:.+]]: f32, %[[IN3:.+]]: f32):
// CHECK: %[[MULF:.+]] = arith.mulf %[[IN]], %[[IN2]]
// CHECK: arith.addf %[[IN3]], %[[MULF]]
// CHECK: flow.tensor.reshape {{.*}} -> tensor<?x?x4xf32>
func.func @matmul(%a: tensor<?x?x3xf32>, %b: tensor<3x4xf32>) -> tensor<?x?x4xf32> {
  %0 = "oneflow.broadcast_matmul"(%a, %b) : (tensor<?x?x3xf32>, tensor<3x4xf32>) -> tensor<?x?x4xf32>
  return %0 : tensor<?x?x4xf32>
}

// CHECK-LABEL: @convolution(
// CHECK-SAME: %[[ARG:.+]]: tensor<?x3x8x8xf32>, %{{.+}}: tensor<4x3x3x3xf32>
// CHECK: arith.constant 0 : index
// CHECK: %[[CONSTANT2:.+]] = arith.constant 0.000000e+00 : f32
// CHECK: tensor.pad %[[ARG]] low[0, 0, 1, 1] high[0, 0, 1, 1] {
// CHECK: tensor.yield %[[CONSTANT2]] : f32
// CHECK: %[[CONSTANT3:.+]] = arith.constant 0.000000e+00 : f32
// CHECK: linalg.fill ins(%[[CONSTANT3]] : f32)
// CHECK: linalg.generic {{.*}}(d0, d4, d2 + d5, d3 + d6){{.*}}(d1, d4, d5, d6){{.*}}(d0, d1, d2, d3){{.*}}"reduction"{{.*}}"reduction"{{.*}}"reduction"
// CHECK: (%[[IN5:.+]]: f32, %[[IN6:.+]]: f32, %[[IN7:.+]]: f32):
// CHECK: %[[MULF:.+]] = arith.mulf %[[IN5]], %[[IN6]]
// CHECK: arith.addf %[[IN7]], %[[MULF]]
func.func @convolution(%a: tensor<?x3x8x8xf32>, %b: tensor<4x3x3x3xf32>) -> tensor<?x4x8x8xf32> {
  %0 = "oneflow.conv2d"(%a, %b) {kernel_size = [3, 3], strides = [1, 1], dilation_rate = [1, 1], padding_before = [1, 1]} : (tensor<?x3x8x8xf32>, tensor<4x3x3x3xf32>) -> tensor<?x4x8x8xf32>
  return %0 : tensor<?x4x8x8xf32>
}

// CHECK-LABEL: @concat(
// CHECK-SAME: %[[ARG:.+]]: tensor<?xf32>, %[[ARG2:.+]]: tensor<4xf32>
// CHECK: arith.constant 0 : index
// CHECK: %[[CONSTANT2:.+]] = arith.constant 4 : index
// CHECK: arith.addi %{{.+}}, %[[CONSTANT2]]
// CHECK: %[[INSERT_SLICE:.+]] = tensor.insert_slice %[[ARG]] into %{{.+}}[0] {{\[}}%{{.+}}] [1] : tensor<?xf32> into tensor<?xf32>
// CHECK: %[[INSERT_SLICE2:.+]] = tensor.insert_slice %[[ARG2]] into %[[INSERT_SLICE]]{{\[}}%{{.+}}] [4] [1] : tensor<4xf32> into tensor<?xf32>
// CHECK: return %[[INSERT_SLICE2]] : tensor<?xf32>
func.func @concat(%a: tensor<?xf32>, %b: tensor<4xf32>) -> tensor<?xf32> {
  %0 = "oneflow.concat"(%a, %b) {axis = 0} : (tensor<?xf32>, tensor<4xf32>) -> tensor<?xf32>
  return %0 : tensor<?xf32>
}
