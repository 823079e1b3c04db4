// RUN: %opt --verify-diagnostics --lower-to-linalg

func.func @masked_fill(%a: tensor<4xf32>, %b: tensor<4xi1>) -> tensor<4xf32> {
  // expected-error @below {{needs an int, a float or a bool operand}}
  %0 = "oneflow.masked_fill"(%a, %b) : (tensor<4xf32>, tensor<4xi1>) -> tensor<4xf32>
  return %0 : tensor<4xf32>
}

// -----

func.func @tril(%a: tensor<4xf32>) -> tensor<4xf32> {
  // expected-error @below {{needs matrices}}
  %0 = "oneflow.tril"(%a) : (tensor<4xf32>) -> tensor<4xf32>
  return %0 : tensor<4xf32>
}
