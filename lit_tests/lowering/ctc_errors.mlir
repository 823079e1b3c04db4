// RUN: %opt --lower-to-linalg --verify-diagnostics

func.func @alpha(%a: tensor<8x2x5xf32>, %b: tensor<2x3xi64>, %c: tensor<2xi64>, %d: tensor<2xi64>) -> (tensor<2xf32>, tensor<2x8x7xf32>) {
  // expected-error @below {{does not give alpha}}
  %0, %1 = "oneflow.ctc_loss"(%a, %b, %c, %d) {max_target_length = 3} : (tensor<8x2x5xf32>, tensor<2x3xi64>, tensor<2xi64>, tensor<2xi64>) -> (tensor<2xf32>, tensor<2x8x7xf32>)
  return %0, %1 : tensor<2xf32>, tensor<2x8x7xf32>
}

// -----

func.func @unbatched(%a: tensor<8x5xf32>, %b: tensor<2x3xi64>, %c: tensor<2xi64>, %d: tensor<2xi64>) -> tensor<2xf32> {
  // expected-error @below {{cannot score the targets}}
  %0, %1 = "oneflow.ctc_loss"(%a, %b, %c, %d) {max_target_length = 3} : (tensor<8x5xf32>, tensor<2x3xi64>, tensor<2xi64>, tensor<2xi64>) -> (tensor<2xf32>, tensor<2x8x7xf32>)
  return %0 : tensor<2xf32>
}

// -----

func.func @too_few_lengths(%a: tensor<8x2x5xf32>, %b: tensor<2x3xi64>, %c: tensor<2xi64>, %d: tensor<1xi64>) -> tensor<2xf32> {
  // expected-error @below {{a target length for each sample}}
  %0, %1 = "oneflow.ctc_loss"(%a, %b, %c, %d) {max_target_length = 3} : (tensor<8x2x5xf32>, tensor<2x3xi64>, tensor<2xi64>, tensor<1xi64>) -> (tensor<2xf32>, tensor<2x8x7xf32>)
  return %0 : tensor<2xf32>
}
