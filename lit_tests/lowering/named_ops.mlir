// The plain path gives IREE linalg's named ops, and none of our kernels or barriers.
// RUN: %opt --plain --disable=unused-argument --optimize --lower-to-linalg | %reparse | FileCheck %s

// CHECK-LABEL: @linear(
// CHECK: %[[W:.+]] = linalg.transpose ins(%arg1 : tensor<4x3xf32>) {{.*}} permutation = [1, 0]
// CHECK: linalg.matmul ins(%arg0, %[[W]] : tensor<2x3xf32>, tensor<3x4xf32>)
func.func @linear(%a: tensor<2x3xf32>, %b: tensor<4x3xf32>) -> tensor<2x4xf32> {
  %0 = "oneflow.matmul"(%a, %b) {transpose_b = true} : (tensor<2x3xf32>, tensor<4x3xf32>) -> tensor<2x4xf32>
  return %0 : tensor<2x4xf32>
}

// -----

// On the users' path, a barrier would keep the slice out of the matmul's dispatch.
// CHECK-LABEL: @batches_of_a_slice(
// CHECK-NOT: util.optimization_barrier
// CHECK: linalg.batch_matmul ins({{.*}} : tensor<5x2x3xf16>, tensor<5x3x4xf16>) outs({{.*}} : tensor<5x2x4xf32>)
func.func @batches_of_a_slice(%a: tensor<5x2x6xf16>, %b: tensor<5x3x4xf16>) -> tensor<5x2x4xf16> {
  %0 = "oneflow.narrow"(%a) {dim = 2, start = 1, length = 3} : (tensor<5x2x6xf16>) -> tensor<5x2x3xf16>
  %1 = "oneflow.batch_matmul"(%0, %b) : (tensor<5x2x3xf16>, tensor<5x3x4xf16>) -> tensor<5x2x4xf16>
  return %1 : tensor<5x2x4xf16>
}

// -----

// CHECK-LABEL: @convolution(
// CHECK: linalg.conv_2d_nchw_fchw {dilations = dense<[1, 3]> : tensor<2xi64>, strides = dense<[2, 1]> : tensor<2xi64>}
func.func @convolution(%x: tensor<1x4x9x9xf32>, %w: tensor<8x4x3x3xf32>) -> tensor<1x8x4x3xf32> {
  %0 = "oneflow.conv2d"(%x, %w) {kernel_size = [3, 3], strides = [2, 1], dilation_rate = [1, 3], padding_before = [0, 0]} : (tensor<1x4x9x9xf32>, tensor<8x4x3x3xf32>) -> tensor<1x8x4x3xf32>
  return %0 : tensor<1x8x4x3xf32>
}

// -----

// CHECK-LABEL: @channels_last(
// CHECK: linalg.transpose ins(%arg1 : tensor<8x3x2x4xf32>) {{.*}} permutation = [1, 2, 3, 0]
// CHECK: linalg.conv_2d_nhwc_hwcf
func.func @channels_last(%x: tensor<1x9x9x4xf32>, %w: tensor<8x3x2x4xf32>) -> tensor<1x7x8x8xf32> {
  %0 = "oneflow.conv2d"(%x, %w) {kernel_size = [3, 2], strides = [1, 1], dilation_rate = [1, 1], padding_before = [0, 0], data_format = "channels_last"} : (tensor<1x9x9x4xf32>, tensor<8x3x2x4xf32>) -> tensor<1x7x8x8xf32>
  return %0 : tensor<1x7x8x8xf32>
}

// -----

// CHECK-LABEL: @depthwise_then_grouped(
// CHECK: linalg.depthwise_conv_2d_nchw_chw
// CHECK: linalg.conv_2d_ngchw_gfchw
func.func @depthwise_then_grouped(%x: tensor<1x4x9x9xf32>, %v: tensor<4x1x3x3xf32>, %w: tensor<6x2x3x3xf32>) -> tensor<1x6x5x5xf32> {
  %0 = "oneflow.conv2d"(%x, %v) {groups = 4, kernel_size = [3, 3], strides = [1, 1], dilation_rate = [1, 1], padding_before = [0, 0]} : (tensor<1x4x9x9xf32>, tensor<4x1x3x3xf32>) -> tensor<1x4x7x7xf32>
  %1 = "oneflow.conv2d"(%0, %w) {groups = 2, kernel_size = [3, 3], strides = [1, 1], dilation_rate = [1, 1], padding_before = [0, 0]} : (tensor<1x4x7x7xf32>, tensor<6x2x3x3xf32>) -> tensor<1x6x5x5xf32>
  return %1 : tensor<1x6x5x5xf32>
}

// -----

// CHECK-LABEL: @average_pool(
// CHECK: linalg.pooling_nchw_sum {{.*}}strides = dense<2>
func.func @average_pool(%a: tensor<1x2x9x9xf32>) -> tensor<1x2x5x5xf32> {
  %0 = "oneflow.avg_pool_2d"(%a) {kernel_size = [3, 3], stride = [2, 2], padding = [1, 1], count_include_pad = true} : (tensor<1x2x9x9xf32>) -> tensor<1x2x5x5xf32>
  return %0 : tensor<1x2x5x5xf32>
}

// -----

// CHECK-LABEL: @softmax(
// CHECK: linalg.softmax dimension(1) ins(%arg0 : tensor<2x9xf32>)
func.func @softmax(%x: tensor<2x9xf32>) -> tensor<2x9xf32> {
  %0 = "oneflow.softmax"(%x) : (tensor<2x9xf32>) -> tensor<2x9xf32>
  return %0 : tensor<2x9xf32>
}

// -----

// A named op would sum these in float32, and drift.
// CHECK-LABEL: @long_sum(
// CHECK-NOT: linalg.dot
// CHECK: arith.addf {{.*}} : f64
func.func @long_sum(%x: tensor<9000xf32>, %y: tensor<9000xf32>) -> tensor<f32> {
  %0 = "oneflow.dot"(%x, %y) : (tensor<9000xf32>, tensor<9000xf32>) -> tensor<f32>
  return %0 : tensor<f32>
}
