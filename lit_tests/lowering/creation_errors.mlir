// RUN: %opt --verify-diagnostics --lower-to-linalg

func.func @arange() -> tensor<3xi64> {
  // expected-error @below {{in steps of 0}}
  %0 = "oneflow.arange"() {dtype = i64, integer_limit = 3} : () -> tensor<3xi64>
  return %0 : tensor<3xi64>
}

// -----

func.func @tensor_constant(%value: tensor<2xf32>) -> tensor<3xf32> {
  // expected-error @below {{the value is one element}}
  %0 = "oneflow.tensor_constant"(%value) {shape = [3], dtype = f32} : (tensor<2xf32>) -> tensor<3xf32>
  return %0 : tensor<3xf32>
}
