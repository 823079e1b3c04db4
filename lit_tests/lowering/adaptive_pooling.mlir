// RUN: %opt --lower-to-linalg | %reparse | FileCheck %s

// CHECK-LABEL: @adaptive_avg_pool1d(
// CHECK-SAME: %[[X:[a-z0-9]+]]: tensor<1x2x9xf32>
// CHECK: linalg.generic {{.*}}"reduction"
// CHECK: arith.divsi
// CHECK: arith.minsi
// CHECK: tensor.extract %[[X]]
// CHECK: arith.select
// CHECK: arith.addf
// CHECK: arith.sitofp
// CHECK: arith.divf
func.func @adaptive_avg_pool1d(%a: tensor<1x2x9xf32>) -> tensor<1x2x4xf32> {
  %0 = "oneflow.adaptive_avg_pool1d"(%a) {output_size = [4]} : (tensor<1x2x9xf32>) -> tensor<1x2x4xf32>
  return %0 : tensor<1x2x4xf32>
}

// CHECK-LABEL: @long_axis_has_float32_bounds(
// CHECK-SAME: %[[X:[a-z0-9]+]]: tensor<1x1x20011xf32>
// CHECK: math.floor {{.*}} : f32
// CHECK: math.ceil {{.*}} : f32
// CHECK: arith.constant 20011 : index
// CHECK: arith.minsi
// CHECK: tensor.extract %[[X]]
func.func @long_axis_has_float32_bounds(%a: tensor<1x1x20011xf32>) -> tensor<1x1x4999xf32> {
  %0 = "oneflow.adaptive_avg_pool1d"(%a) {output_size = [4999]} : (tensor<1x1x20011xf32>) -> tensor<1x1x4999xf32>
  return %0 : tensor<1x1x4999xf32>
}

// CHECK-LABEL: @adaptive_avg_pool2d_global(
// CHECK: linalg.generic {{.*}}"reduction", "reduction"
// CHECK: arith.addf
// CHECK: arith.constant 4.900000e+01 : f32
// CHECK: arith.divf
func.func @adaptive_avg_pool2d_global(%a: tensor<1x2x7x7xf32>) -> tensor<1x2x1x1xf32> {
  %0 = "oneflow.adaptive_avg_pool2d"(%a) {output_size = [1, 1]} : (tensor<1x2x7x7xf32>) -> tensor<1x2x1x1xf32>
  return %0 : tensor<1x2x1x1xf32>
}

// CHECK-LABEL: @adaptive_avg_pool3d_even(
// CHECK: linalg.generic {{.*}}(d0, d1, d2 * 2 + d5, d3 * 3 + d6, d4 * 4 + d7)
// CHECK-NOT: tensor.extract %
// CHECK: arith.constant 2.400000e+01 : f32
// CHECK: arith.divf
func.func @adaptive_avg_pool3d_even(%a: tensor<1x2x4x6x8xf32>) -> tensor<1x2x2x2x2xf32> {
  %0 = "oneflow.adaptive_avg_pool3d"(%a) {output_size = [2]} : (tensor<1x2x4x6x8xf32>) -> tensor<1x2x2x2x2xf32>
  return %0 : tensor<1x2x2x2x2xf32>
}

// CHECK-LABEL: @adaptive_max_pool1d_with_indices(
// CHECK-SAME: %[[X:[a-z0-9]+]]: tensor<1x2x9xf32>
// CHECK: tensor.extract %[[X]]
// CHECK: arith.maximumf
// CHECK: util.optimization_barrier
// CHECK: tensor.extract %[[X]]
// CHECK: arith.cmpf oeq
// CHECK: arith.maxsi
func.func @adaptive_max_pool1d_with_indices(%a: tensor<1x2x9xf32>) -> (tensor<1x2x4xf32>, tensor<1x2x4xi64>) {
  %0, %1 = "oneflow.adaptive_max_pool1d"(%a) {output_size = [4]} : (tensor<1x2x9xf32>) -> (tensor<1x2x4xf32>, tensor<1x2x4xi64>)
  return %0, %1 : tensor<1x2x4xf32>, tensor<1x2x4xi64>
}

// CHECK-LABEL: @adaptive_max_pool2d_channels_last(
// CHECK: linalg.generic {{.*}}(d0, d1 * 2 + d4, d2 * 3 + d5, d3)
// CHECK: arith.maximumf
// CHECK-NOT: linalg.generic
// CHECK: return
func.func @adaptive_max_pool2d_channels_last(%a: tensor<1x4x9x5xf32>) -> tensor<1x2x3x5xf32> {
  %0, %1 = "oneflow.adaptive_max_pool2d"(%a) {output_size = [2, 3], data_format = "channels_last"} : (tensor<1x4x9x5xf32>) -> (tensor<1x2x3x5xf32>, tensor<1x2x3x5xi64>)
  return %0 : tensor<1x2x3x5xf32>
}

// CHECK-LABEL: @adaptive_max_pool3d(
// CHECK-SAME: %[[X:[a-z0-9]+]]: tensor<1x2x3x4x5xi32>
// CHECK: arith.constant -2147483648 : i32
// CHECK: tensor.extract %[[X]]
// CHECK: arith.maxsi {{.*}} : i32
func.func @adaptive_max_pool3d(%a: tensor<1x2x3x4x5xi32>) -> tensor<1x2x2x2x2xi32> {
  %0, %1 = "oneflow.adaptive_max_pool3d"(%a) {output_size = [2, 2, 2]} : (tensor<1x2x3x4x5xi32>) -> (tensor<1x2x2x2x2xi32>, tensor<1x2x2x2x2xi64>)
  return %0 : tensor<1x2x2x2x2xi32>
}
