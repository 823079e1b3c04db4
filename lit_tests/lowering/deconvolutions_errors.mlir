// RUN: %opt --verify-diagnostics --lower-to-linalg

func.func @f(%a: tensor<1x2x3xf32>, %b: tensor<3x1x2xf32>) -> tensor<1x1x4xf32> {
  // expected-error @below {{which does not fit}}
  %0 = "oneflow.deconv1d"(%a, %b) {kernel_size = [2], strides = [1], dilation_rate = [1], padding_before = [0], output_padding = [0]} : (tensor<1x2x3xf32>, tensor<3x1x2xf32>) -> tensor<1x1x4xf32>
  return %0 : tensor<1x1x4xf32>
}

// -----

func.func @f(%a: tensor<1x2x3xf32>, %b: tensor<2x1x2xf32>) -> tensor<1x1x4xf32> {
  // expected-error @below {{a window for each spatial axis}}
  %0 = "oneflow.deconv1d"(%a, %b) {kernel_size = [2], strides = [1, 1], dilation_rate = [1], padding_before = [0], output_padding = [0]} : (tensor<1x2x3xf32>, tensor<2x1x2xf32>) -> tensor<1x1x4xf32>
  return %0 : tensor<1x1x4xf32>
}
