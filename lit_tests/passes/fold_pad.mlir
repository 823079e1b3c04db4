// RUN: %opt --fold-pad | %reparse | FileCheck %s

// CHECK-LABEL: @adds_to_the_padding(
// CHECK-NOT: "oneflow.pad"
// CHECK: "oneflow.conv"(%arg0, {{.*}}padding_before = [2, 3]
func.func @adds_to_the_padding(%x: tensor<1x1x4x4xf32>) -> tensor<1x1x6x8xf32> {
  %0 = "oneflow.pad"(%x) {padding_before = [0, 0, 1, 2], padding_after = [0, 0, 1, 2]} : (tensor<1x1x4x4xf32>) -> tensor<1x1x6x8xf32>
  %w = "oneflow.variable"() {op_name = "w"} : () -> tensor<1x1x3x3xf32>
  %1 = "oneflow.conv2d"(%0, %w) {kernel_size = [3, 3], strides = [1, 1], dilation_rate = [1, 1], padding_before = [1, 1]} : (tensor<1x1x6x8xf32>, tensor<1x1x3x3xf32>) -> tensor<1x1x6x8xf32>
  return %1 : tensor<1x1x6x8xf32>
}

// CHECK-LABEL: @uneven_stays(
// CHECK: "oneflow.pad"
func.func @uneven_stays(%x: tensor<1x1x4x4xf32>) -> tensor<1x1x3x3xf32> {
  %0 = "oneflow.pad"(%x) {padding_before = [0, 0, 0, 0], padding_after = [0, 0, 1, 1]} : (tensor<1x1x4x4xf32>) -> tensor<1x1x5x5xf32>
  %w = "oneflow.variable"() {op_name = "w"} : () -> tensor<1x1x3x3xf32>
  %1 = "oneflow.conv2d"(%0, %w) {kernel_size = [3, 3], strides = [1, 1], dilation_rate = [1, 1], padding_before = [0, 0]} : (tensor<1x1x5x5xf32>, tensor<1x1x3x3xf32>) -> tensor<1x1x3x3xf32>
  return %1 : tensor<1x1x3x3xf32>
}

// CHECK-LABEL: @nonzero_stays(
// CHECK: "oneflow.pad"
func.func @nonzero_stays(%x: tensor<1x1x4x4xf32>) -> tensor<1x1x4x4xf32> {
  %0 = "oneflow.pad"(%x) {padding_before = [0, 0, 1, 1], padding_after = [0, 0, 1, 1], floating_constant_value = 1.0} : (tensor<1x1x4x4xf32>) -> tensor<1x1x6x6xf32>
  %w = "oneflow.variable"() {op_name = "w"} : () -> tensor<1x1x3x3xf32>
  %1 = "oneflow.conv2d"(%0, %w) {kernel_size = [3, 3], strides = [1, 1], dilation_rate = [1, 1], padding_before = [0, 0]} : (tensor<1x1x6x6xf32>, tensor<1x1x3x3xf32>) -> tensor<1x1x4x4xf32>
  return %1 : tensor<1x1x4x4xf32>
}

// CHECK-LABEL: @channels_stay(
// CHECK: "oneflow.pad"
func.func @channels_stay(%x: tensor<1x1x4x4xf32>) -> tensor<1x1x2x2xf32> {
  %0 = "oneflow.pad"(%x) {padding_before = [0, 1, 0, 0], padding_after = [0, 1, 0, 0]} : (tensor<1x1x4x4xf32>) -> tensor<1x3x4x4xf32>
  %w = "oneflow.variable"() {op_name = "w"} : () -> tensor<1x3x3x3xf32>
  %1 = "oneflow.conv2d"(%0, %w) {kernel_size = [3, 3], strides = [1, 1], dilation_rate = [1, 1], padding_before = [0, 0]} : (tensor<1x3x4x4xf32>, tensor<1x3x3x3xf32>) -> tensor<1x1x2x2xf32>
  return %1 : tensor<1x1x2x2xf32>
}
