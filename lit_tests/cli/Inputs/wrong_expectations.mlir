// expected-error @+1 {{never said}}
func.func @fine() {
  return
}

// -----

func.func @unsupported() {
  %0 = "oneflow.unknown"() : () -> tensor<f32>
  return
}
