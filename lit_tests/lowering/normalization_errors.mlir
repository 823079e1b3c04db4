// RUN: %opt --lower-to-linalg --verify-diagnostics

func.func @reserve_space(%a: tensor<2x3xf32>, %b: tensor<3xf32>, %c: tensor<3xf32>) -> (tensor<2x3xf32>, tensor<1xi32>) {
  // expected-error @below {{does not give reserve_space}}
  %0, %1 = "oneflow.normalization_add_relu"(%a, %b, %c) {axis = 1, epsilon = 0.125, training = true} : (tensor<2x3xf32>, tensor<3xf32>, tensor<3xf32>) -> (tensor<2x3xf32>, tensor<1xi32>)
  return %0, %1 : tensor<2x3xf32>, tensor<1xi32>
}
