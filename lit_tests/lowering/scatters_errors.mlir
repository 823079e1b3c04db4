// RUN: %opt --verify-diagnostics --lower-to-linalg

func.func @dim_scatter_add(%a: tensor<4xf32>, %b: tensor<3xi64>, %c: tensor<2xf32>) -> tensor<4xf32> {
  // expected-error @below {{with 3xi64}}
  %0 = "oneflow.dim_scatter_add"(%a, %b, %c) {dim = 0} : (tensor<4xf32>, tensor<3xi64>, tensor<2xf32>) -> tensor<4xf32>
  return %0 : tensor<4xf32>
}

// -----

func.func @dim_scatter_add(%a: tensor<4x2xf32>, %b: tensor<1x3xi64>, %c: tensor<1x3xf32>) -> tensor<4x2xf32> {
  // expected-error @below {{along axis 0}}
  %0 = "oneflow.dim_scatter_add"(%a, %b, %c) {dim = 0} : (tensor<4x2xf32>, tensor<1x3xi64>, tensor<1x3xf32>) -> tensor<4x2xf32>
  return %0 : tensor<4x2xf32>
}

// -----

func.func @tensor_scatter_nd_update(%a: tensor<4x2xf32>, %b: tensor<3x1xf32>, %c: tensor<3x1xi64>) -> tensor<4x2xf32> {
  // expected-error @below {{needs updates of the type 3x2xf32}}
  %0 = "oneflow.tensor_scatter_nd_update"(%a, %b, %c) : (tensor<4x2xf32>, tensor<3x1xf32>, tensor<3x1xi64>) -> tensor<4x2xf32>
  return %0 : tensor<4x2xf32>
}
