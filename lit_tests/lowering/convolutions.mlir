// RUN: %opt --lower-to-linalg | %reparse | FileCheck %s

// CHECK-LABEL: @conv1d_grouped(
// CHECK: %[[CONSTANT:.+]] = arith.constant 0.000000e+00 : f32
// CHECK: linalg.fill ins(%[[CONSTANT]] : f32)
// CHECK: linalg.generic {{.*}}(d0, d1, d4, d3 + d5 * 2){{.*}}(d1, d2, d4, d5){{.*}}(d0, d1, d2, d3){{.*}}"reduction"{{.*}}"reduction"
// CHECK: (%[[IN:.+]]: f32, %[[IN2:.+]]: f32, %[[IN3:.+]]: f32):
// CHECK: %[[MULF:.+]] = arith.mulf %[[IN]], %[[IN2]]
// CHECK: arith.addf %[[IN3]], %[[MULF]]
func.func @conv1d_grouped(%a: tensor<1x4x9xf32>, %b: tensor<6x2x3xf32>) -> tensor<1x6x5xf32> {
  %0 = "oneflow.conv1d"(%a, %b) {kernel_size = [3], strides = [1], dilation_rate = [2], padding_before = [0], groups = 2} : (tensor<1x4x9xf32>, tensor<6x2x3xf32>) -> tensor<1x6x5xf32>
  return %0 : tensor<1x6x5xf32>
}

// CHECK-LABEL: @conv2d(
// CHECK-SAME: %[[ARG:.+]]: tensor<1x3x9x9xf32>, %{{.+}}: tensor<4x3x3x3xf32>, %{{.+}}: tensor<4xf32>
// CHECK: %[[CONSTANT:.+]] = arith.constant 0.000000e+00 : f32
// CHECK: tensor.pad %[[ARG]] low[0, 0, 1, 1] high[0, 0, 1, 1] {
// CHECK: tensor.yield %[[CONSTANT]] : f32
// CHECK: %[[CONSTANT2:.+]] = arith.constant 0.000000e+00 : f32
// CHECK: linalg.fill ins(%[[CONSTANT2]] : f32)
// CHECK: linalg.generic {{.*}}(d0, d4, d2 * 2 + d5, d3 * 2 + d6){{.*}}(d1, d4, d5, d6){{.*}}(d0, d1, d2, d3){{.*}}"reduction"{{.*}}"reduction"{{.*}}"reduction"
// CHECK: (%[[IN5:.+]]: f32, %[[IN6:.+]]: f32, %[[IN7:.+]]: f32):
// CHECK: %[[MULF:.+]] = arith.mulf %[[IN5]], %[[IN6]]
// CHECK: arith.addf %[[IN7]], %[[MULF]]
// CHECK: linalg.generic {{.*}}(d0, d1, d2, d3){{.*}}(d1){{.*}}(d0, d1, d2, d3)
// CHECK: (%[[IN8:.+]]: f32, %[[IN9:.+]]: f32, %{{.+}}: f32):
// CHECK: arith.addf %[[IN8]], %[[IN9]]
func.func @conv2d(%a: tensor<1x3x9x9xf32>, %b: tensor<4x3x3x3xf32>, %c: tensor<4xf32>) -> tensor<1x4x5x5xf32> {
  %0 = "oneflow.conv2d"(%a, %b, %c) {kernel_size = [3, 3], strides = [2, 2], dilation_rate = [1, 1], padding_before = [1, 1]} : (tensor<1x3x9x9xf32>, tensor<4x3x3x3xf32>, tensor<4xf32>) -> tensor<1x4x5x5xf32>
  return %0 : tensor<1x4x5x5xf32>
}

// CHECK-LABEL: @conv2d_depthwise(
// CHECK: %[[CONSTANT:.+]] = arith.constant 0.000000e+00 : f32
// CHECK: linalg.fill ins(%[[CONSTANT]] : f32)
// CHECK: linalg.generic {{.*}}(d0, d1 + d4, d2 + d5, d3){{.*}}(d3, d4, d5){{.*}}(d0, d1, d2, d3){{.*}}"reduction"{{.*}}"reduction"
// CHECK: (%[[IN:.+]]: f32, %[[IN2:.+]]: f32, %[[IN3:.+]]: f32):
// CHECK: %[[MULF:.+]] = arith.mulf %[[IN]], %[[IN2]]
// CHECK: arith.addf %[[IN3]], %[[MULF]]
func.func @conv2d_depthwise(%a: tensor<1x9x9x8xf32>, %b: tensor<8x3x3x1xf32>) -> tensor<1x7x7x8xf32> {
  %0 = "oneflow.conv2d"(%a, %b) {kernel_size = [3, 3], strides = [1, 1], dilation_rate = [1, 1], padding_before = [0, 0], groups = 8, data_format = "channels_last"} : (tensor<1x9x9x8xf32>, tensor<8x3x3x1xf32>) -> tensor<1x7x7x8xf32>
  return %0 : tensor<1x7x7x8xf32>
}

// CHECK-LABEL: @conv3d(
// CHECK: %[[CONSTANT:.+]] = arith.constant 0.000000e+00 : f32
// CHECK: linalg.fill ins(%[[CONSTANT]] : f32)
// CHECK: linalg.generic {{.*}}(d0, d5, d2 + d6, d3 + d7, d4 + d8){{.*}}(d1, d5, d6, d7, d8){{.*}}(d0, d1, d2, d3, d4){{.*}}"reduction"{{.*}}"reduction"{{.*}}"reduction"{{.*}}"reduction"
// CHECK: (%[[IN:.+]]: f32, %[[IN2:.+]]: f32, %[[IN3:.+]]: f32):
// CHECK: %[[MULF:.+]] = arith.mulf %[[IN]], %[[IN2]]
// CHECK: arith.addf %[[IN3]], %[[MULF]]
func.func @conv3d(%a: tensor<1x2x3x3x3xf32>, %b: tensor<4x2x2x2x2xf32>) -> tensor<1x4x2x2x2xf32> {
  %0 = "oneflow.conv3d"(%a, %b) {kernel_size = [2, 2, 2], strides = [1, 1, 1], dilation_rate = [1, 1, 1], padding_before = [0, 0, 0]} : (tensor<1x2x3x3x3xf32>, tensor<4x2x2x2x2xf32>) -> tensor<1x4x2x2x2xf32>
  return %0 : tensor<1x4x2x2x2xf32>
}

// CHECK-LABEL: @im2col(
// CHECK-SAME: %[[ARG:.+]]: tensor<1x9x9x4xf32>
// CHECK: %[[CONSTANT:.+]] = arith.constant 0.000000e+00 : f32
// CHECK: tensor.pad %[[ARG]] low[0, 1, 1, 0] high[0, 1, 1, 0] {
// CHECK: tensor.yield %[[CONSTANT]] : f32
// CHECK: linalg.generic {{.*}}(d0, d1 * 2 + d3, d2 * 2 + d4, d5){{.*}}(d0, d1, d2, d3, d4, d5)
func.func @im2col(%a: tensor<1x9x9x4xf32>) -> tensor<1x5x5x3x3x4xf32> {
  %0 = "oneflow.im2col"(%a) {kernel_size = [3, 3], strides = [2, 2], dilation_rate = [1, 1], padding_before = [1, 1]} : (tensor<1x9x9x4xf32>) -> tensor<1x5x5x3x3x4xf32>
  return %0 : tensor<1x5x5x3x3x4xf32>
}

// CHECK-LABEL: @conv1d_channels_last_with_bias(
// CHECK: %[[CONSTANT:.+]] = arith.constant 0.000000e+00 : f32
// CHECK: linalg.fill ins(%[[CONSTANT]] : f32)
// CHECK: linalg.generic {{.*}}(d0, d1 + d3, d4){{.*}}(d2, d3, d4){{.*}}(d0, d1, d2){{.*}}"reduction"{{.*}}"reduction"
// CHECK: (%[[IN:.+]]: f32, %[[IN2:.+]]: f32, %[[IN3:.+]]: f32):
// CHECK: %[[MULF:.+]] = arith.mulf %[[IN]], %[[IN2]]
// CHECK: arith.addf %[[IN3]], %[[MULF]]
// CHECK: linalg.generic {{.*}}(d0, d1, d2){{.*}}(d2){{.*}}(d0, d1, d2)
// CHECK: (%[[IN4:.+]]: f32, %[[IN5:.+]]: f32, %{{.+}}: f32):
// CHECK: arith.addf %[[IN4]], %[[IN5]]
func.func @conv1d_channels_last_with_bias(%a: tensor<1x4x3xf32>, %b: tensor<4x1x3xf32>, %c: tensor<4xf32>) -> tensor<1x4x4xf32> {
  %0 = "oneflow.conv1d"(%a, %b, %c) {kernel_size = [1], strides = [1], dilation_rate = [1], padding_before = [0], data_format = "channels_last"} : (tensor<1x4x3xf32>, tensor<4x1x3xf32>, tensor<4xf32>) -> tensor<1x4x4xf32>
  return %0 : tensor<1x4x4xf32>
}
