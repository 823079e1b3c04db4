// RUN: %opt --verify-diagnostics --lower-to-linalg

func.func @f(%a: tensor<1x2x3xf32>, %b: tensor<1x3x2xf32>) -> tensor<1x1x2xf32> {
  // expected-error @below {{which does not fit}}
  %0 = "oneflow.conv1d"(%a, %b) {kernel_size = [2], strides = [1], dilation_rate = [1], padding_before = [0]} : (tensor<1x2x3xf32>, tensor<1x3x2xf32>) -> tensor<1x1x2xf32>
  return %0 : tensor<1x1x2xf32>
}

// -----

func.func @f(%a: tensor<1x2x3xf32>, %b: tensor<1x2x2xf32>) -> tensor<1x1x2xf32> {
  // expected-error @below {{dilation and padding for 1 axes}}
  %0 = "oneflow.conv1d"(%a, %b) {kernel_size = [2], strides = [1, 1], dilation_rate = [1], padding_before = [0]} : (tensor<1x2x3xf32>, tensor<1x2x2xf32>) -> tensor<1x1x2xf32>
  return %0 : tensor<1x1x2xf32>
}

// -----

func.func @f(%a: tensor<1x2x3xf32>, %b: tensor<1x2x4xf32>) -> tensor<1x1x1xf32> {
  // expected-error @below {{larger than its padded input}}
  %0 = "oneflow.conv1d"(%a, %b) {kernel_size = [4], strides = [1], dilation_rate = [1], padding_before = [0]} : (tensor<1x2x3xf32>, tensor<1x2x4xf32>) -> tensor<1x1x1xf32>
  return %0 : tensor<1x1x1xf32>
}

// -----

func.func @f(%a: tensor<2x3xf32>, %b: tensor<1x2x2xf32>) -> tensor<1x2xf32> {
  // expected-error @below {{rank 3 or more}}
  %0 = "oneflow.conv1d"(%a, %b) {kernel_size = [2], strides = [1], dilation_rate = [1], padding_before = [0]} : (tensor<2x3xf32>, tensor<1x2x2xf32>) -> tensor<1x2xf32>
  return %0 : tensor<1x2xf32>
}
