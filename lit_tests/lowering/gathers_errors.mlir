// RUN: %opt --verify-diagnostics --lower-to-linalg

func.func @gather(%a: tensor<4xf32>, %b: tensor<2xf32>) -> tensor<2xf32> {
  // expected-error @below {{needs integer indices}}
  %0 = "oneflow.gather"(%a, %b) {axis = 0} : (tensor<4xf32>, tensor<2xf32>) -> tensor<2xf32>
  return %0 : tensor<2xf32>
}

// -----

func.func @dim_gather(%a: tensor<4x2xf32>, %b: tensor<2xi64>) -> tensor<2xf32> {
  // expected-error @below {{needs an index of the rank}}
  %0 = "oneflow.dim_gather"(%a, %b) {dim = 0} : (tensor<4x2xf32>, tensor<2xi64>) -> tensor<2xf32>
  return %0 : tensor<2xf32>
}

// -----

func.func @dim_gather(%a: tensor<4x2xf32>, %b: tensor<1x3xi64>) -> tensor<1x3xf32> {
  // expected-error @below {{cannot gather from 4x2xf32}}
  %0 = "oneflow.dim_gather"(%a, %b) {dim = 0} : (tensor<4x2xf32>, tensor<1x3xi64>) -> tensor<1x3xf32>
  return %0 : tensor<1x3xf32>
}

// -----

func.func @gather_nd(%a: tensor<4xf32>, %b: tensor<3x2xi64>) -> tensor<3xf32> {
  // expected-error @below {{as coordinates in 4xf32}}
  %0 = "oneflow.gather_nd"(%a, %b) : (tensor<4xf32>, tensor<3x2xi64>) -> tensor<3xf32>
  return %0 : tensor<3xf32>
}
