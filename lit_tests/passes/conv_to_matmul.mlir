// RUN: %opt --conv-to-matmul | %reparse | FileCheck %s

// CHECK-LABEL: @window(
// CHECK: %[[PATCHES:.+]] = "oneflow.im2col"(%arg0) {{.*}}padding_before = [1, 1], strides = [2, 2]}{{.*}}-> tensor<1x5x5x3x3x4xf32>
// CHECK-NEXT: %[[ROWS:.+]] = "oneflow.reshape"(%[[PATCHES]]) {shape = [25, 36]}
// CHECK-NEXT: %[[COLUMNS:.+]] = "oneflow.reshape"{{.*}}{shape = [8, 36]}
// CHECK-NEXT: "oneflow.matmul"(%[[ROWS]], %[[COLUMNS]]) {{.*}}transpose_b = true
// CHECK-NEXT: "oneflow.reshape"{{.*}}{shape = [1, 5, 5, 8]}
func.func @window(%x: tensor<1x9x9x4xf32>) -> tensor<1x5x5x8xf32> {
  %w = "oneflow.variable"() {op_name = "w"} : () -> tensor<8x3x3x4xf32>
  %0 = "oneflow.conv2d"(%x, %w) {kernel_size = [3, 3], strides = [2, 2], dilation_rate = [1, 1], padding_before = [1, 1], data_format = "channels_last"} : (tensor<1x9x9x4xf32>, tensor<8x3x3x4xf32>) -> tensor<1x5x5x8xf32>
  return %0 : tensor<1x5x5x8xf32>
}

// CHECK-LABEL: @pointwise_needs_no_im2col(
// CHECK-NOT: im2col
// CHECK: "oneflow.matmul"
func.func @pointwise_needs_no_im2col(%x: tensor<1x5x5x4xf32>) -> tensor<1x5x5x8xf32> {
  %w = "oneflow.variable"() {op_name = "w"} : () -> tensor<8x1x1x4xf32>
  %0 = "oneflow.conv2d"(%x, %w) {kernel_size = [1, 1], strides = [1, 1], dilation_rate = [1, 1], padding_before = [0, 0], data_format = "channels_last"} : (tensor<1x5x5x4xf32>, tensor<8x1x1x4xf32>) -> tensor<1x5x5x8xf32>
  return %0 : tensor<1x5x5x8xf32>
}

// CHECK-LABEL: @groups_are_a_batch(
// CHECK: "oneflow.matmul"{{.*}}(tensor<2x9x18xf32>, tensor<2x3x18xf32>)
func.func @groups_are_a_batch(%x: tensor<1x5x5x4xf32>) -> tensor<1x3x3x6xf32> {
  %w = "oneflow.variable"() {op_name = "w"} : () -> tensor<6x3x3x2xf32>
  %0 = "oneflow.conv2d"(%x, %w) {kernel_size = [3, 3], strides = [1, 1], dilation_rate = [1, 1], padding_before = [0, 0], data_format = "channels_last", groups = 2} : (tensor<1x5x5x4xf32>, tensor<6x3x3x2xf32>) -> tensor<1x3x3x6xf32>
  return %0 : tensor<1x3x3x6xf32>
}

// CHECK-LABEL: @depthwise_stays(
// CHECK: "oneflow.conv"
func.func @depthwise_stays(%x: tensor<1x5x5x4xf32>) -> tensor<1x3x3x4xf32> {
  %w = "oneflow.variable"() {op_name = "w"} : () -> tensor<4x3x3x1xf32>
  %0 = "oneflow.conv2d"(%x, %w) {kernel_size = [3, 3], strides = [1, 1], dilation_rate = [1, 1], padding_before = [0, 0], data_format = "channels_last", groups = 4} : (tensor<1x5x5x4xf32>, tensor<4x3x3x1xf32>) -> tensor<1x3x3x4xf32>
  return %0 : tensor<1x3x3x4xf32>
}

// CHECK-LABEL: @channels_first_stays(
// CHECK: "oneflow.conv"
func.func @channels_first_stays(%x: tensor<1x4x5x5xf32>) -> tensor<1x8x5x5xf32> {
  %w = "oneflow.variable"() {op_name = "w"} : () -> tensor<8x4x1x1xf32>
  %0 = "oneflow.conv2d"(%x, %w) {kernel_size = [1, 1], strides = [1, 1], dilation_rate = [1, 1], padding_before = [0, 0]} : (tensor<1x4x5x5xf32>, tensor<8x4x1x1xf32>) -> tensor<1x8x5x5xf32>
  return %0 : tensor<1x8x5x5xf32>
}
