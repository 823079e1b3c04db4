// RUN: %opt --verify-diagnostics --lower-to-linalg

func.func @f(%a: tensor<1x1x4x4xi32>) -> tensor<1x1x2x2xi32> {
  // expected-error @below {{needs floats}}
  %0 = "oneflow.tf_max_pool_2d"(%a) {pool_size = [2, 2], strides = [2, 2]} : (tensor<1x1x4x4xi32>) -> tensor<1x1x2x2xi32>
  return %0 : tensor<1x1x2x2xi32>
}

// -----

func.func @f(%a: tensor<1x1x4x4xf32>) -> tensor<1x1x2x2xf32> {
  // expected-error @below {{a window for each spatial axis}}
  %0 = "oneflow.tf_avg_pool_2d"(%a) {pool_size = [2], strides = [2, 2]} : (tensor<1x1x4x4xf32>) -> tensor<1x1x2x2xf32>
  return %0 : tensor<1x1x2x2xf32>
}

// -----

func.func @f(%a: tensor<1x1x2xf32>, %b: tensor<1x1x3xi64>) -> tensor<1x1x4xf32> {
  // expected-error @below {{indices of its shape}}
  %0 = "oneflow.max_unpool_1d"(%a, %b) {kernel_size = [2], stride = [2], padding = [0]} : (tensor<1x1x2xf32>, tensor<1x1x3xi64>) -> tensor<1x1x4xf32>
  return %0 : tensor<1x1x4xf32>
}
