// RUN: %opt --lower-to-linalg | %reparse | FileCheck %s

// CHECK-LABEL: @nearest_1d(
// CHECK-SAME: %[[X:[a-z0-9]+]]: tensor<1x2x4xf32>
// CHECK: arith.constant 4.000000e-01 : f64
// CHECK: arith.mulf {{.*}} : f64
// CHECK: arith.truncf {{.*}} : f64 to f32
// CHECK: arith.fptosi
// CHECK: arith.minsi
// CHECK: tensor.extract %[[X]]
func.func @nearest_1d(%a: tensor<1x2x4xf32>) -> tensor<1x2x10xf32> {
  %0 = "oneflow.upsample_nearest_1d"(%a) {scale_factor = 2.5} : (tensor<1x2x4xf32>) -> tensor<1x2x10xf32>
  return %0 : tensor<1x2x10xf32>
}

// CHECK-LABEL: @nearest_2d_repeats_without_a_gather(
// CHECK-NOT: tensor.extract %
// CHECK: linalg.generic {{.*}}outs({{.*}}tensor<1x2x3x5x4xf32>)
// CHECK-NOT: tensor.extract %
// CHECK: linalg.generic {{.*}}outs({{.*}}tensor<1x2x3x2x20xf32>)
// CHECK-NOT: tensor.extract %
// CHECK: return
func.func @nearest_2d_repeats_without_a_gather(%a: tensor<1x2x3x5xf32>) -> tensor<1x2x6x20xf32> {
  %0 = "oneflow.upsample_nearest_2d"(%a) {height_scale = 2.0, width_scale = 4.0} : (tensor<1x2x3x5xf32>) -> tensor<1x2x6x20xf32>
  return %0 : tensor<1x2x6x20xf32>
}

// CHECK-LABEL: @nearest_3d_has_a_float32_step(
// CHECK-SAME: %[[X:[a-z0-9]+]]: tensor<1x1x2x2x2xf32>
// CHECK: arith.constant 0.333333343 : f32
// CHECK: arith.extf
// CHECK: tensor.extract %[[X]]
// CHECK-NOT: tensor.extract %
// CHECK: return
func.func @nearest_3d_has_a_float32_step(%a: tensor<1x1x2x2x2xf32>) -> tensor<1x1x6x2x2xf32> {
  %0 = "oneflow.upsample_nearest_3d"(%a) {output_size = [6, 2, 2]} : (tensor<1x1x2x2x2xf32>) -> tensor<1x1x6x2x2xf32>
  return %0 : tensor<1x1x6x2x2xf32>
}

// CHECK-LABEL: @linear_1d_has_float64_positions(
// CHECK-SAME: %[[X:[a-z0-9]+]]: tensor<1x2x4xf32>
// CHECK: arith.maximumf {{.*}} : f64
// CHECK: math.floor {{.*}} : f64
// CHECK: tensor.extract %[[X]]
// CHECK: tensor.extract %[[X]]
// CHECK: arith.addf {{.*}} : f32
func.func @linear_1d_has_float64_positions(%a: tensor<1x2x4xf32>) -> tensor<1x2x8xf32> {
  %0 = "oneflow.upsample_linear_1d"(%a) {scale_factor = 2.0} : (tensor<1x2x4xf32>) -> tensor<1x2x8xf32>
  return %0 : tensor<1x2x8xf32>
}

// CHECK-LABEL: @bilinear_2d_aligned(
// CHECK: arith.constant 7.500000e-01 : f32
// CHECK-NOT: arith.maximumf
// CHECK: linalg.generic {{.*}}outs({{.*}}tensor<1x2x3x5xf32>)
// CHECK: arith.constant 2.500000e-01 : f32
// CHECK: linalg.generic {{.*}}outs({{.*}}tensor<1x2x9x5xf32>)
func.func @bilinear_2d_aligned(%a: tensor<1x2x3x4xf32>) -> tensor<1x2x9x5xf32> {
  %0 = "oneflow.upsample_bilinear_2d"(%a) {output_size = [9, 5], align_corners = true} : (tensor<1x2x3x4xf32>) -> tensor<1x2x9x5xf32>
  return %0 : tensor<1x2x9x5xf32>
}

// CHECK-LABEL: @bilinear_2d_channels_last(
// CHECK: linalg.generic {{.*}}(d2){{.*}}outs({{.*}}tensor<1x4x6x2xf32>)
// CHECK: linalg.generic {{.*}}(d1){{.*}}outs({{.*}}tensor<1x6x6x2xf32>)
func.func @bilinear_2d_channels_last(%a: tensor<1x4x3x2xf32>) -> tensor<1x6x6x2xf32> {
  %0 = "oneflow.upsample_bilinear_2d"(%a) {height_scale = 1.5, width_scale = 2.0, data_format = "channels_last"} : (tensor<1x4x3x2xf32>) -> tensor<1x6x6x2xf32>
  return %0 : tensor<1x6x6x2xf32>
}

// CHECK-LABEL: @bilinear_2d_keeps_the_size(
// CHECK-SAME: %[[X:[a-z0-9]+]]: tensor<1x2x3x4xf32>
// CHECK-NEXT: return %[[X]]
func.func @bilinear_2d_keeps_the_size(%a: tensor<1x2x3x4xf32>) -> tensor<1x2x3x4xf32> {
  %0 = "oneflow.upsample_bilinear_2d"(%a) {height_scale = 1.125, width_scale = 1.125} : (tensor<1x2x3x4xf32>) -> tensor<1x2x3x4xf32>
  return %0 : tensor<1x2x3x4xf32>
}

// CHECK-LABEL: @bicubic_2d(
// CHECK-SAME: %[[X:[a-z0-9]+]]: tensor<1x2x3x4xf32>
// CHECK-NOT: arith.maximumf
// CHECK: math.floor {{.*}} : f32
// CHECK: arith.constant -7.500000e-01 : f32
// CHECK-COUNT-4: tensor.extract %[[X]]
// CHECK: linalg.generic {{.*}}outs({{.*}}tensor<1x2x6x8xf32>)
func.func @bicubic_2d(%a: tensor<1x2x3x4xf32>) -> tensor<1x2x6x8xf32> {
  %0 = "oneflow.upsample_bicubic_2d"(%a) {height_scale = 2.0, width_scale = 2.0} : (tensor<1x2x3x4xf32>) -> tensor<1x2x6x8xf32>
  return %0 : tensor<1x2x6x8xf32>
}

// CHECK-LABEL: @dynamic_size_is_scaled_in_integers(
// CHECK-SAME: %[[X:[a-z0-9]+]]: tensor<1x2x?xf32>
// CHECK: %[[HALF:.+]] = arith.divsi %{{.+}}, %c2
// CHECK: arith.constant 2 : index
// CHECK-NEXT: %[[TWICE:.+]] = arith.muli
// CHECK-NEXT: arith.addi %[[HALF]], %[[TWICE]]
// CHECK: tensor.extract %[[X]]
func.func @dynamic_size_is_scaled_in_integers(%a: tensor<1x2x?xf32>) -> tensor<1x2x?xf32> {
  %0 = "oneflow.upsample_nearest_1d"(%a) {scale_factor = 2.5} : (tensor<1x2x?xf32>) -> tensor<1x2x?xf32>
  return %0 : tensor<1x2x?xf32>
}

// CHECK-LABEL: @trilinear_3d(
// CHECK: linalg.generic {{.*}}outs({{.*}}tensor<1x1x2x2x5xf32>)
// CHECK: linalg.generic {{.*}}outs({{.*}}tensor<1x1x2x4x5xf32>)
// CHECK: linalg.generic {{.*}}outs({{.*}}tensor<1x1x3x4x5xf32>)
func.func @trilinear_3d(%a: tensor<1x1x2x2x2xf32>) -> tensor<1x1x3x4x5xf32> {
  %0 = "oneflow.upsample_trilinear_3d"(%a) {output_size = [3, 4, 5]} : (tensor<1x1x2x2x2xf32>) -> tensor<1x1x3x4x5xf32>
  return %0 : tensor<1x1x3x4x5xf32>
}
