// RUN: %opt --lower-to-linalg --verify-diagnostics

func.func @no_classes(%a: tensor<2x0xf32>, %b: tensor<2xi64>) -> (tensor<2xf32>, tensor<2xf32>) {
  // expected-error @below {{needs an axis of classes}}
  %0, %1 = "oneflow.nll"(%a, %b) {ignore_index = 0} : (tensor<2x0xf32>, tensor<2xi64>) -> (tensor<2xf32>, tensor<2xf32>)
  return %0, %1 : tensor<2xf32>, tensor<2xf32>
}

// -----

func.func @one_axis(%a: tensor<2xf32>, %b: tensor<2xi64>) -> (tensor<2xf32>, tensor<2xf32>) {
  // expected-error @below {{needs an axis of samples and one of classes}}
  %0, %1 = "oneflow.combined_margin_loss"(%a, %b) {m1 = 1.0, m2 = 0.0, m3 = 0.0} : (tensor<2xf32>, tensor<2xi64>) -> (tensor<2xf32>, tensor<2xf32>)
  return %0, %1 : tensor<2xf32>, tensor<2xf32>
}
