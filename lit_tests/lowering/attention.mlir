// RUN: %opt --lower-to-linalg | %reparse | FileCheck %s

// Each product has one batch axis, which every toolchain can data-tile.
// CHECK-LABEL: @scores(
// CHECK: tensor.extract_slice %{{.*}}[0, 0, 0] [3, 5, 8]
// CHECK: tensor.extract_slice %{{.*}}[0, 0, 8] [3, 5, 8]
// CHECK: "reduction"]} ins({{.*}} : tensor<6x5x4xf32>, tensor<6x5x4xf32>) outs({{.*}} : tensor<6x5x5xf32>)
func.func @scores(%x: tensor<3x5x24xf32>) -> tensor<3x2x5x5xf32> {
  %0 = "oneflow.attention_scores"(%x, %x) {heads = 2, head_size = 4, query_stride = 4, key_offset = 8, key_stride = 4} : (tensor<3x5x24xf32>, tensor<3x5x24xf32>) -> tensor<3x2x5x5xf32>
  return %0 : tensor<3x2x5x5xf32>
}

// CHECK-LABEL: @interleaved_context(
// CHECK: tensor.extract_slice %{{.*}}[0, 0, 0, 8] [5, 3, 2, 4]
// CHECK: "reduction"]} ins({{.*}} : tensor<6x7x5xf32>, tensor<6x5x4xf32>) outs({{.*}} : tensor<6x7x4xf32>)
// CHECK: tensor<7x3x2x4xf32> into tensor<7x3x8xf32>
func.func @interleaved_context(%weights: tensor<3x2x7x5xf32>, %x: tensor<5x3x24xf32>) -> tensor<7x3x8xf32> {
  %0 = "oneflow.attention_context"(%weights, %x) {heads = 2, head_size = 4, layout = "time_major", value_offset = 8, value_stride = 12} : (tensor<3x2x7x5xf32>, tensor<5x3x24xf32>) -> tensor<7x3x8xf32>
  return %0 : tensor<7x3x8xf32>
}

// CHECK-LABEL: @masked_softmax(
// CHECK: arith.addf
// CHECK-NEXT: arith.select
// CHECK: "reduction"
// CHECK: math.exp
func.func @masked_softmax(%x: tensor<3x5xf32>, %bias: tensor<5xf32>, %mask: tensor<3x1xi1>, %fill: tensor<f32>) -> tensor<3x5xf32> {
  %0 = "oneflow.masked_softmax"(%x, %bias, %mask, %fill) {steps = ["add", "keep"]} : (tensor<3x5xf32>, tensor<5xf32>, tensor<3x1xi1>, tensor<f32>) -> tensor<3x5xf32>
  return %0 : tensor<3x5xf32>
}

// CHECK-LABEL: @layer_normalization(
// CHECK-NOT: f64
// CHECK: math.sqrt
// CHECK-NOT: f64
// CHECK: return
func.func @layer_normalization(%x: tensor<3x4096xf32>, %gamma: tensor<4096xf32>) -> tensor<3x4096xf32> {
  %0 = "oneflow.layer_normalization"(%x, %gamma) {axis = -1, epsilon = 0.5} : (tensor<3x4096xf32>, tensor<4096xf32>) -> tensor<3x4096xf32>
  return %0 : tensor<3x4096xf32>
}

// CHECK-LABEL: @long_rows(
// CHECK: arith.addf {{.*}} : f64
func.func @long_rows(%x: tensor<3x4097xf32>) -> tensor<3x4097xf32> {
  %0 = "oneflow.layer_normalization"(%x) {axis = 1, epsilon = 0.5} : (tensor<3x4097xf32>) -> tensor<3x4097xf32>
  return %0 : tensor<3x4097xf32>
}

// CHECK-LABEL: @bias_gelu(
// CHECK: arith.addf
// CHECK-NOT: linalg.generic
// CHECK: math.erf
func.func @bias_gelu(%x: tensor<3x5xf32>, %bias: tensor<5xf32>) -> tensor<3x5xf32> {
  %0 = "oneflow.bias_gelu"(%x, %bias) : (tensor<3x5xf32>, tensor<5xf32>) -> tensor<3x5xf32>
  return %0 : tensor<3x5xf32>
}
