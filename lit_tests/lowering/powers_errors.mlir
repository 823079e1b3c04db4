// RUN: %opt --lower-to-linalg --verify-diagnostics

func.func @pow(%a: tensor<4xi1>, %b: tensor<4xi1>) -> tensor<4xi1> {
  // expected-error @below {{does not support bool}}
  %0 = "oneflow.pow"(%a, %b) : (tensor<4xi1>, tensor<4xi1>) -> tensor<4xi1>
  return %0 : tensor<4xi1>
}
