// RUN: %opt --verify-diagnostics --lower-to-linalg

func.func @arange() -> tensor<3xi64> {
  // expected-error @below {{in steps of 0}}
  %0 = "oneflow.arange"() {dtype = i64, integer_limit = 3} : () -> tensor<3xi64>
  return %0 : tensor<3xi64>
}
