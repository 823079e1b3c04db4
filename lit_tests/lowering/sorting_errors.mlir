// RUN: %opt --lower-to-linalg --verify-diagnostics

func.func @empty_axis(%a: tensor<2x0xf32>) -> tensor<2xi64> {
  // expected-error @below {{needs an axis that has elements}}
  %0 = "oneflow.argmax"(%a) : (tensor<2x0xf32>) -> tensor<2xi64>
  return %0 : tensor<2xi64>
}

// -----

func.func @scores_of_rank_1(%a: tensor<2xi64>, %b: tensor<2xf32>) -> tensor<2xi1> {
  // expected-error @below {{needs a matrix of scores}}
  %0 = "oneflow.in_top_k"(%a, %b) {k = 1} : (tensor<2xi64>, tensor<2xf32>) -> tensor<2xi1>
  return %0 : tensor<2xi1>
}

// -----

func.func @other_rows(%a: tensor<2x3xf32>, %b: tensor<4x3xf32>) -> tensor<4x3xi64> {
  // expected-error @below {{needs one sorted row for each row of 4x3xf32}}
  %0 = "oneflow.searchsorted"(%a, %b) : (tensor<2x3xf32>, tensor<4x3xf32>) -> tensor<4x3xi64>
  return %0 : tensor<4x3xi64>
}
