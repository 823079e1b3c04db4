// RUN: %opt --lower-to-linalg | %reparse | FileCheck %s

// CHECK-LABEL: @deconv1d_dilated(
// CHECK: linalg.generic {{.*}}(d2, d0){{.*}}(d2, d1){{.*}}outs({{.*}}tensor<15x4xf32>)
// CHECK: %[[PATCHES:.+]] = tensor.expand_shape {{.*}} into tensor<5x3x1x4xf32>
// CHECK: linalg.generic {{.*}}"reduction"{{.*}}tensor<3xf32>
// CHECK: arith.divsi
// CHECK: tensor.extract %[[PATCHES]]
func.func @deconv1d_dilated(%a: tensor<1x2x4xf32>, %b: tensor<2x5x3xf32>) -> tensor<1x5x10xf32> {
  %0 = "oneflow.deconv1d"(%a, %b) {kernel_size = [3], strides = [2], dilation_rate = [2], padding_before = [1], output_padding = [1]} : (tensor<1x2x4xf32>, tensor<2x5x3xf32>) -> tensor<1x5x10xf32>
  return %0 : tensor<1x5x10xf32>
}

// CHECK-LABEL: @deconv2d(
// CHECK: linalg.generic {{.*}}(d2, d0){{.*}}(d2, d1){{.*}}outs({{.*}}tensor<96x40xf32>)
// CHECK: %[[PATCHES:.+]] = tensor.expand_shape {{.*}} into tensor<6x4x4x2x4x5xf32>
// CHECK: linalg.generic {{.*}}"reduction", "reduction"{{.*}}tensor<2x2xf32>
// CHECK: tensor.extract %[[PATCHES]]
func.func @deconv2d(%a: tensor<2x3x4x5xf32>, %b: tensor<3x6x4x4xf32>) -> tensor<2x6x8x10xf32> {
  %0 = "oneflow.deconv2d"(%a, %b) {kernel_size = [4, 4], strides = [2, 2], dilation_rate = [1, 1], padding_before = [1, 1], output_padding = [0, 0]} : (tensor<2x3x4x5xf32>, tensor<3x6x4x4xf32>) -> tensor<2x6x8x10xf32>
  return %0 : tensor<2x6x8x10xf32>
}

// CHECK-LABEL: @deconv3d_grouped(
// CHECK: linalg.generic {{.*}}(d0, d3, d1){{.*}}(d0, d3, d2){{.*}}outs({{.*}}tensor<2x24x12xf32>)
// CHECK: linalg.generic {{.*}}"reduction", "reduction", "reduction"
// CHECK: tensor.extract
func.func @deconv3d_grouped(%a: tensor<1x4x2x2x3xf32>, %b: tensor<4x3x2x2x2xf32>) -> tensor<1x6x3x3x4xf32> {
  %0 = "oneflow.deconv3d"(%a, %b) {kernel_size = [2, 2, 2], strides = [1, 1, 1], dilation_rate = [1, 1, 1], padding_before = [0, 0, 0], output_padding = [0, 0, 0], groups = 2} : (tensor<1x4x2x2x3xf32>, tensor<4x3x2x2x2xf32>) -> tensor<1x6x3x3x4xf32>
  return %0 : tensor<1x6x3x3x4xf32>
}
