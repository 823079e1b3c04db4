// RUN: %opt --lower-to-linalg | %reparse | FileCheck %s

// CHECK-LABEL: @affine_grid(
// CHECK-SAME: %[[X:[a-z0-9]+]]: tensor<1x2x3xf32>
// CHECK: tensor.extract %[[X]]
// CHECK: arith.constant 4.000000e+00 : f32
// CHECK: arith.divf
// CHECK: tensor.extract %[[X]]
// CHECK: arith.constant 2.000000e+00 : f32
// CHECK: arith.divf
// CHECK: tensor.extract %[[X]]
func.func @affine_grid(%a: tensor<1x2x3xf32>) -> tensor<1x3x5x2xf32> {
  %0 = "oneflow.affine_grid"(%a) {size = [1, 1, 3, 5], align_corners = true} : (tensor<1x2x3xf32>) -> tensor<1x3x5x2xf32>
  return %0 : tensor<1x3x5x2xf32>
}

// CHECK-LABEL: @grid_sample_bilinear(
// CHECK-SAME: %[[X:[a-z0-9]+]]: tensor<1x2x4x5xf32>
// CHECK: math.floor
// CHECK: arith.minsi
// CHECK: arith.maxsi
// CHECK-COUNT-4: tensor.extract %[[X]]
// CHECK-NOT: tensor.extract %
// CHECK: return
func.func @grid_sample_bilinear(%a: tensor<1x2x4x5xf32>, %b: tensor<1x3x6x2xf32>) -> tensor<1x2x3x6xf32> {
  %0 = "oneflow.grid_sample"(%a, %b) : (tensor<1x2x4x5xf32>, tensor<1x3x6x2xf32>) -> tensor<1x2x3x6xf32>
  return %0 : tensor<1x2x3x6xf32>
}

// CHECK-LABEL: @grid_sample_nearest_reflected(
// CHECK-SAME: %[[X:[a-z0-9]+]]: tensor<1x2x4x5xf32>
// CHECK: math.floor {{.*}} : f64
// CHECK: arith.minimumf {{.*}} : f64
// CHECK: math.floor {{.*}} : f32
// CHECK: tensor.extract %[[X]]
// CHECK-NOT: tensor.extract %
// CHECK: return
func.func @grid_sample_nearest_reflected(%a: tensor<1x2x4x5xf32>, %b: tensor<1x3x6x2xf32>) -> tensor<1x2x3x6xf32> {
  %0 = "oneflow.grid_sample"(%a, %b) {interpolation_mode = "nearest", padding_mode = "reflection"} : (tensor<1x2x4x5xf32>, tensor<1x3x6x2xf32>) -> tensor<1x2x3x6xf32>
  return %0 : tensor<1x2x3x6xf32>
}

// CHECK-LABEL: @grid_sample_bicubic(
// CHECK-SAME: %[[X:[a-z0-9]+]]: tensor<1x2x4x5xf32>
// CHECK-COUNT-16: tensor.extract %[[X]]
// CHECK-NOT: tensor.extract %
// CHECK: return
func.func @grid_sample_bicubic(%a: tensor<1x2x4x5xf32>, %b: tensor<1x3x6x2xf32>) -> tensor<1x2x3x6xf32> {
  %0 = "oneflow.grid_sample"(%a, %b) {interpolation_mode = "bicubic", padding_mode = "border"} : (tensor<1x2x4x5xf32>, tensor<1x3x6x2xf32>) -> tensor<1x2x3x6xf32>
  return %0 : tensor<1x2x3x6xf32>
}

// CHECK-LABEL: @deform_conv2d(
// CHECK-SAME: %[[X:[a-z0-9]+]]: tensor<1x3x4x5xf32>
// CHECK: linalg.generic {{.*}}outs({{.*}}tensor<1x3x2x2x1x3x4xf32>)
// CHECK-COUNT-4: tensor.extract %[[X]]
// CHECK: linalg.generic {{.*}}"reduction"{{.*}}outs({{.*}}tensor<1x6x12xf32>)
func.func @deform_conv2d(%a: tensor<1x3x4x5xf32>, %b: tensor<1x8x3x4xf32>, %c: tensor<6x3x2x2xf32>, %d: tensor<1x4x3x4xf32>) -> tensor<1x6x3x4xf32> {
  %0 = "oneflow.deform_conv2d"(%a, %b, %c, %d) {use_mask = true} : (tensor<1x3x4x5xf32>, tensor<1x8x3x4xf32>, tensor<6x3x2x2xf32>, tensor<1x4x3x4xf32>) -> tensor<1x6x3x4xf32>
  return %0 : tensor<1x6x3x4xf32>
}
