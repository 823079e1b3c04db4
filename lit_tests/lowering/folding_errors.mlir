// RUN: %opt --verify-diagnostics --lower-to-linalg

func.func @f(%a: tensor<4x1xf32>) -> tensor<1x1x2x2xf32> {
  // expected-error @below {{needs a tensor of rank 3}}
  %0 = "oneflow.fold"(%a) {output_size = [2, 2], kernel_size = [2, 2], strides = [1, 1], dilation_rate = [1, 1], padding = [0, 0]} : (tensor<4x1xf32>) -> tensor<1x1x2x2xf32>
  return %0 : tensor<1x1x2x2xf32>
}

// -----

func.func @f(%a: tensor<1x4x3xf32>) -> tensor<1x1x2x2xf32> {
  // expected-error @below {{cannot reshape 1x4x3xf32}}
  %0 = "oneflow.fold"(%a) {output_size = [2, 2], kernel_size = [2, 2], strides = [1, 1], dilation_rate = [1, 1], padding = [0, 0]} : (tensor<1x4x3xf32>) -> tensor<1x1x2x2xf32>
  return %0 : tensor<1x1x2x2xf32>
}
