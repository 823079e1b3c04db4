// RUN: %opt --lower-to-linalg --verify-diagnostics

func.func @fused_weighted_sum(%a: tensor<4xf32>, %b: tensor<4xf32>) -> tensor<4xf32> {
  // expected-error @below {{needs a weight for each of its 2 operands, not 1}}
  %0 = "oneflow.fused_weighted_sum"(%a, %b) {weights = [0.5]} : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32>
  return %0 : tensor<4xf32>
}
