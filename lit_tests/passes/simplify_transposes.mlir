// RUN: %opt --simplify-transposes | %reparse | FileCheck %s

// CHECK-LABEL: @inverses_cancel(
// CHECK-NEXT: return %arg0
func.func @inverses_cancel(%x: tensor<2x3x4xf32>) -> tensor<2x3x4xf32> {
  %0 = "oneflow.transpose"(%x) {perm = [2, 0, 1]} : (tensor<2x3x4xf32>) -> tensor<4x2x3xf32>
  %1 = "oneflow.transpose"(%0) {perm = [1, 2, 0]} : (tensor<4x2x3xf32>) -> tensor<2x3x4xf32>
  return %1 : tensor<2x3x4xf32>
}

// CHECK-LABEL: @two_become_one(
// CHECK-NEXT: "oneflow.transpose"(%arg0) {perm = [0, 2, 1]}
// CHECK-NEXT: return
func.func @two_become_one(%x: tensor<2x3x4xf32>) -> tensor<2x4x3xf32> {
  %0 = "oneflow.transpose"(%x) {perm = [2, 0, 1]} : (tensor<2x3x4xf32>) -> tensor<4x2x3xf32>
  %1 = "oneflow.transpose"(%0) {perm = [1, 0, 2]} : (tensor<4x2x3xf32>) -> tensor<2x4x3xf32>
  return %1 : tensor<2x4x3xf32>
}

// CHECK-LABEL: @only_unit_axes_move(
// CHECK-NEXT: "oneflow.reshape"(%arg0) {shape = [2, 5]}
// CHECK-NEXT: return
func.func @only_unit_axes_move(%x: tensor<2x1x1x5xf32>) -> tensor<2x5xf32> {
  %0 = "oneflow.transpose"(%x) {perm = [0, 3, 1, 2]} : (tensor<2x1x1x5xf32>) -> tensor<2x5x1x1xf32>
  %1 = "oneflow.reshape"(%0) {shape = [2, 5]} : (tensor<2x5x1x1xf32>) -> tensor<2x5xf32>
  return %1 : tensor<2x5xf32>
}

// CHECK-LABEL: @reshapes_cancel(
// CHECK-NEXT: return %arg0
func.func @reshapes_cancel(%x: tensor<6xf32>) -> tensor<6xf32> {
  %0 = "oneflow.expand_dims"(%x) {axis = 0} : (tensor<6xf32>) -> tensor<1x6xf32>
  %1 = "oneflow.reshape"(%0) {shape = [6]} : (tensor<1x6xf32>) -> tensor<6xf32>
  return %1 : tensor<6xf32>
}

// CHECK-LABEL: @square_transpose_stays(
// CHECK-NEXT: "oneflow.transpose"
func.func @square_transpose_stays(%x: tensor<3x3xf32>) -> tensor<3x3xf32> {
  %0 = "oneflow.transpose"(%x) {perm = [1, 0]} : (tensor<3x3xf32>) -> tensor<3x3xf32>
  return %0 : tensor<3x3xf32>
}
