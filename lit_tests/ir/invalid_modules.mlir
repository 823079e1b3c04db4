// RUN: %opt --verify-diagnostics

func.func @f() {
  // expected-error @below {{use of undeclared SSA value name}}
  "oneflow.relu"(%x) : (tensor<4xf32>) -> tensor<4xf32>
  return
}

// -----

// expected-error @below {{expected a func.func, not 'oneflow.relu'}}
"oneflow.relu"() : () -> ()

// -----

// expected-error @below {{a function must have a body of one block}}
func.func private @f()

// -----

// expected-error @below {{the type f32 is not a ranked tensor}}
func.func @f(%x: f32) {
  return
}

// -----

func.func @f(%x: tensor<4xf32>) {
  // expected-error @below {{'math.exp' is not an op of the oneflow dialect}}
  %0 = math.exp %x : tensor<4xf32>
  return
}
