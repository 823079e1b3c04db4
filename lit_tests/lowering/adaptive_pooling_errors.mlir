// RUN: %opt --verify-diagnostics --lower-to-linalg

func.func @f(%a: tensor<1x1x4x4xf32>) -> tensor<1x1x1x2xf32> {
  // expected-error @below {{a positive output size for each spatial axis}}
  %0 = "oneflow.adaptive_avg_pool2d"(%a) {output_size = [1, 2, 3]} : (tensor<1x1x4x4xf32>) -> tensor<1x1x1x2xf32>
  return %0 : tensor<1x1x1x2xf32>
}

// -----

func.func @f(%a: tensor<1x1x0xf32>) -> (tensor<1x1x2xf32>, tensor<1x1x2xi64>) {
  // expected-error @below {{needs elements}}
  %0, %1 = "oneflow.adaptive_max_pool1d"(%a) {output_size = [2]} : (tensor<1x1x0xf32>) -> (tensor<1x1x2xf32>, tensor<1x1x2xi64>)
  return %0, %1 : tensor<1x1x2xf32>, tensor<1x1x2xi64>
}
