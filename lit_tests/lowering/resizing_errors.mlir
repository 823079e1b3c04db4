// RUN: %opt --verify-diagnostics --lower-to-linalg

func.func @f(%a: tensor<1x2x3xf32>) -> tensor<1x2x2xf32> {
  // expected-error @below {{needs 2 spatial axes}}
  %0 = "oneflow.upsample_nearest_2d"(%a) {output_size = [2, 2]} : (tensor<1x2x3xf32>) -> tensor<1x2x2xf32>
  return %0 : tensor<1x2x2xf32>
}

// -----

func.func @f(%a: tensor<1x2x0xf32>) -> tensor<1x2x2xf32> {
  // expected-error @below {{spatial axes with elements}}
  %0 = "oneflow.upsample_nearest_1d"(%a) {output_size = [2]} : (tensor<1x2x0xf32>) -> tensor<1x2x2xf32>
  return %0 : tensor<1x2x2xf32>
}

// -----

func.func @f(%a: tensor<1x2x?xf32>) -> tensor<1x2x?xf32> {
  // expected-error @below {{needs a scale below 1048576}}
  %0 = "oneflow.upsample_nearest_1d"(%a) {scale_factor = 2.0e6} : (tensor<1x2x?xf32>) -> tensor<1x2x?xf32>
  return %0 : tensor<1x2x?xf32>
}

// -----

func.func @f(%a: tensor<1x2x3xf32>) -> tensor<1x2x3xf32> {
  // expected-error @below {{needs a positive output size or scale}}
  %0 = "oneflow.upsample_linear_1d"(%a) : (tensor<1x2x3xf32>) -> tensor<1x2x3xf32>
  return %0 : tensor<1x2x3xf32>
}

// -----

func.func @f(%a: tensor<1x2x3xi32>) -> tensor<1x2x6xi32> {
  // expected-error @below {{does not support int32}}
  %0 = "oneflow.upsample_linear_1d"(%a) {scale_factor = 2.0} : (tensor<1x2x3xi32>) -> tensor<1x2x6xi32>
  return %0 : tensor<1x2x6xi32>
}
