// RUN: %opt --lower-to-linalg --verify-diagnostics

func.func @two_components(%a: tensor<2x3xf32>, %b: tensor<2x3xf32>) -> tensor<2x3xf32> {
  // expected-error @below {{with 3 components}}
  %0 = "oneflow.linalg_cross"(%a, %b) {dim = 0} : (tensor<2x3xf32>, tensor<2x3xf32>) -> tensor<2x3xf32>
  return %0 : tensor<2x3xf32>
}

// -----

func.func @not_square(%a: tensor<2x3xf32>) -> tensor<2x3xf32> {
  // expected-error @below {{needs square matrices}}
  %0 = "oneflow.inv"(%a) : (tensor<2x3xf32>) -> tensor<2x3xf32>
  return %0 : tensor<2x3xf32>
}
