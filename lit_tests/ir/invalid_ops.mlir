// RUN: %opt --verify-diagnostics

func.func @f(%a: tensor<4xf32>, %b: tensor<4xf32>) -> tensor<4xf32> {
  // expected-error @below {{'oneflow.relu' has 2 operands, but its signature is (x -> y)}}
  %0 = "oneflow.relu"(%a, %b) : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32>
  return %0 : tensor<4xf32>
}

// -----

func.func @f(%a: tensor<4xf32>) -> (tensor<4xf32>, tensor<4xf32>) {
  // expected-error @below {{'oneflow.relu' has 2 results}}
  %0, %1 = "oneflow.relu"(%a) : (tensor<4xf32>) -> (tensor<4xf32>, tensor<4xf32>)
  return %0, %1 : tensor<4xf32>, tensor<4xf32>
}

// -----

func.func @f(%a: tensor<4xf32>, %b: tensor<4xf32>, %c: tensor<4xf32>, %d: tensor<4xf32>) -> tensor<4xf32> {
  // expected-error @below {{has 4 operands}}
  %0 = "oneflow.conv2d"(%a, %b, %c, %d) {kernel_size = [1], strides = [1], dilation_rate = [1], padding_before = [0], operand_segment_sizes = dense<[1, 1, 1, 1]> : vector<4xi32>} : (tensor<4xf32>, tensor<4xf32>, tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32>
  return %0 : tensor<4xf32>
}

// -----

func.func @f(%a: tensor<4xf32>) -> tensor<4xf32> {
  // expected-error @below {{needs a list of integers for 'operand_segment_sizes'}}
  %0 = "oneflow.relu"(%a) {operand_segment_sizes = "one"} : (tensor<4xf32>) -> tensor<4xf32>
  return %0 : tensor<4xf32>
}

// -----

func.func @f(%a: tensor<4xf32>) -> tensor<4xf32> {
  // expected-error @below {{has no attribute 'alfa' (it takes: alpha)}}
  %0 = "oneflow.leaky_relu"(%a) {alfa = 0.1} : (tensor<4xf32>) -> tensor<4xf32>
  return %0 : tensor<4xf32>
}

// -----

func.func @f(%a: tensor<4xf32>) -> tensor<4xf32> {
  // expected-error @below {{needs the attribute 'alpha', a float}}
  %0 = "oneflow.leaky_relu"(%a) : (tensor<4xf32>) -> tensor<4xf32>
  return %0 : tensor<4xf32>
}

// -----

func.func @f(%a: tensor<4xf32>) -> tensor<4xf32> {
  // expected-error @below {{needs a list of integers for 'perm', not 0}}
  %0 = "oneflow.transpose"(%a) {perm = 0} : (tensor<4xf32>) -> tensor<4xf32>
  return %0 : tensor<4xf32>
}

// -----

func.func @f(%a: tensor<4xf32>) -> tensor<4xf32> {
  // expected-error @below {{needs a list of positive integers for 'stride'}}
  %0 = "oneflow.avg_pool_1d"(%a) {kernel_size = [1], stride = [0], padding = [0]} : (tensor<4xf32>) -> tensor<4xf32>
  return %0 : tensor<4xf32>
}

// -----

func.func @f(%a: tensor<4xf32>) -> tensor<4xf32> {
  // expected-error @below {{needs one of "channels_first", "channels_last" for 'data_format'}}
  %0 = "oneflow.adaptive_avg_pool1d"(%a) {output_size = [1], data_format = "NCHW"} : (tensor<4xf32>) -> tensor<4xf32>
  return %0 : tensor<4xf32>
}

// -----

func.func @f(%a: tensor<4xf32>) -> tensor<4xf32> {
  // expected-error @below {{needs has_int_operand or has_float_operand}}
  %0 = "oneflow.scalar_add"(%a) : (tensor<4xf32>) -> tensor<4xf32>
  return %0 : tensor<4xf32>
}

// -----

func.func @f(%a: tensor<4xf32>, %b: tensor<4xf32>, %c: tensor<4xf32>, %d: tensor<4xf32>, %e: tensor<4xf32>) -> tensor<4xf32> {
  // expected-error @below {{is batch norm in training mode; call .eval()}}
  %0 = "oneflow.normalization"(%a, %b, %c, %d, %e) {axis = 0, epsilon = 0.1, training = true} : (tensor<4xf32>, tensor<4xf32>, tensor<4xf32>, tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32>
  return %0 : tensor<4xf32>
}

// -----

func.func @f(%a: tensor<4xf32>, %b: tensor<4xf32>, %c: tensor<4xf32>) -> tensor<4xf32> {
  // expected-error @below {{needs moving_mean and moving_variance}}
  %0 = "oneflow.normalization"(%a, %b, %c) {axis = 0, epsilon = 0.1} : (tensor<4xf32>, tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32>
  return %0 : tensor<4xf32>
}

// -----

func.func @f(%a: tensor<4xf32>) -> tensor<4xf32> {
  // expected-error @below {{dropout in training mode is random}}
  %0 = "oneflow.dropout"(%a) {rate = 0.5} : (tensor<4xf32>) -> tensor<4xf32>
  return %0 : tensor<4xf32>
}

// -----

func.func @f(%a: tensor<4xf32>) -> tensor<4xbf16> {
  // expected-error @below {{the dtype bf16 is not supported}}
  %0 = "oneflow.cast"(%a) {dtype = f32} : (tensor<4xf32>) -> tensor<4xbf16>
  return %0 : tensor<4xbf16>
}

// -----

func.func @f(%a: tensor<4xf32>, %b: tensor<4xf32>) -> tensor<4xf32> {
  // expected-error @below {{'oneflow.input' needs one operand and one result}}
  %0 = "oneflow.input"(%a, %b) : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32>
  return %0 : tensor<4xf32>
}

// -----

func.func @f() -> tensor<?xf32> {
  // expected-error @below {{the variable 'w' must have a static shape}}
  %0 = "oneflow.variable"() {op_name = "w"} : () -> tensor<?xf32>
  return %0 : tensor<?xf32>
}

// -----

func.func @f() -> tensor<2xf32> {
  // expected-error @below {{the value of 'w' must be dense<...> of 2xf32}}
  %0 = "oneflow.variable"() {op_name = "w", value = dense<1> : tensor<2xi32>} : () -> tensor<2xf32>
  return %0 : tensor<2xf32>
}

// -----

func.func @f() -> tensor<3xf32> {
  %w = "oneflow.variable"() {op_name = "w", value = dense<1.0> : tensor<2xf32>} : () -> tensor<2xf32>
  // expected-error @below {{the variable 'w' was declared as 2xf32}}
  %0 = "oneflow.variable"() {op_name = "w"} : () -> tensor<3xf32>
  return %0 : tensor<3xf32>
}

// -----

func.func @f() -> tensor<2xf32> {
  %w = "oneflow.variable"() {op_name = "w", value = dense<1.0> : tensor<2xf32>} : () -> tensor<2xf32>
  // expected-error @below {{the variable 'w' has two different values}}
  %0 = "oneflow.variable"() {op_name = "w", value = dense<2.0> : tensor<2xf32>} : () -> tensor<2xf32>
  return %0 : tensor<2xf32>
}

// -----

// Every unsupported op is listed, each once.
func.func @f(%x: tensor<4xf32>) -> tensor<4xf32> {
  // expected-error @below {{'oneflow.first' is not supported}}
  %0 = "oneflow.first"(%x) : (tensor<4xf32>) -> tensor<4xf32>
  %1 = "oneflow.first"(%0) : (tensor<4xf32>) -> tensor<4xf32>
  // expected-error @below {{'oneflow.second' is not supported}}
  %2 = "oneflow.second"(%1) : (tensor<4xf32>) -> tensor<4xf32>
  return %2 : tensor<4xf32>
}

// -----

func.func @f(%a: tensor<3x2xf32>) -> tensor<3x2xf32> {
  // expected-error @below {{has fewer operands than it carries and scans}}
  %0 = "oneflow.scan"(%a) ({
  ^bb0(%x: tensor<3x2xf32>):
    "oneflow.yield"(%x) : (tensor<3x2xf32>) -> ()
  }) {carried = 1, scanned = 1} : (tensor<3x2xf32>) -> tensor<3x2xf32>
  return %0 : tensor<3x2xf32>
}
