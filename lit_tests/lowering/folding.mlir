// RUN: %opt --lower-to-linalg | %reparse | FileCheck %s

// CHECK-LABEL: @unfold(
// CHECK-SAME: %[[X:[a-z0-9]+]]: tensor<1x2x4x7xf32>
// CHECK: tensor.pad %[[X]] low[0, 0, 1, 0] high[0, 0, 1, 0]
// CHECK: linalg.generic {{.*}}(d0, d1, d4 * 2 + d2, d5 + d3 * 2)
// CHECK: tensor.collapse_shape {{.*}} into tensor<1x12x9xf32>
func.func @unfold(%a: tensor<1x2x4x7xf32>) -> tensor<1x12x9xf32> {
  %0 = "oneflow.unfold"(%a) {kernel_size = [2, 3], strides = [2, 1], dilation_rate = [1, 2], padding = [1, 0]} : (tensor<1x2x4x7xf32>) -> tensor<1x12x9xf32>
  return %0 : tensor<1x12x9xf32>
}

// CHECK-LABEL: @fold_visits_only_taps_that_can_land(
// CHECK: %[[PATCHES:.+]] = tensor.expand_shape {{.*}} into tensor<1x2x3x3x3x4xf32>
// CHECK: linalg.generic {{.*}}"reduction", "reduction"{{.*}}tensor<2x2xf32>
// CHECK: arith.remsi
// CHECK: tensor.extract %[[PATCHES]]
// CHECK: arith.select
// CHECK: arith.addf
func.func @fold_visits_only_taps_that_can_land(%a: tensor<1x18x12xf32>) -> tensor<1x2x5x7xf32> {
  %0 = "oneflow.fold"(%a) {output_size = [5, 7], kernel_size = [3, 3], strides = [2, 2], dilation_rate = [1, 1], padding = [1, 1]} : (tensor<1x18x12xf32>) -> tensor<1x2x5x7xf32>
  return %0 : tensor<1x2x5x7xf32>
}
