// RUN: %opt --lower-to-linalg --verify-diagnostics

func.func @xdivy(%a: tensor<4xi32>, %b: tensor<4xi32>) -> tensor<4xi32> {
  // expected-error @below {{does not support int32; cast to a float first}}
  %0 = "oneflow.xdivy"(%a, %b) : (tensor<4xi32>, tensor<4xi32>) -> tensor<4xi32>
  return %0 : tensor<4xi32>
}

// -----

func.func @reciprocal(%a: tensor<4xi32>) -> tensor<4xi32> {
  // expected-error @below {{does not support int32; cast to a float first}}
  %0 = "oneflow.reciprocal"(%a) : (tensor<4xi32>) -> tensor<4xi32>
  return %0 : tensor<4xi32>
}
