// RUN: %opt --verify-diagnostics

func.func @f(%a: tensor<4xf32>) -> tensor<5xf32> {
  // expected-error @below {{'oneflow.relu' gives 4xf32, but its result is declared as 5xf32}}
  %0 = "oneflow.relu"(%a) : (tensor<4xf32>) -> tensor<5xf32>
  return %0 : tensor<5xf32>
}

// -----

func.func @f(%a: tensor<4xf32>, %b: tensor<3xf32>) -> tensor<4xf32> {
  // expected-error @below {{cannot broadcast the shapes [4] and [3]}}
  %0 = "oneflow.broadcast_add"(%a, %b) : (tensor<4xf32>, tensor<3xf32>) -> tensor<4xf32>
  return %0 : tensor<4xf32>
}

// -----

func.func @f(%a: tensor<4xf32>, %b: tensor<4xi32>) -> tensor<4xf32> {
  // expected-error @below {{needs operands of one dtype, not float32 and int32}}
  %0 = "oneflow.broadcast_add"(%a, %b) : (tensor<4xf32>, tensor<4xi32>) -> tensor<4xf32>
  return %0 : tensor<4xf32>
}

// -----

func.func @f(%a: tensor<2x2xf32>, %b: tensor<2x2xf64>) -> tensor<2x2xf32> {
  // expected-error @below {{needs operands of one dtype, not float32 and float64}}
  %0 = "oneflow.matmul"(%a, %b) : (tensor<2x2xf32>, tensor<2x2xf64>) -> tensor<2x2xf32>
  return %0 : tensor<2x2xf32>
}

// -----

func.func @f(%a: tensor<4xi32>) -> tensor<4xi32> {
  // expected-error @below {{does not support int32; cast to a float first}}
  %0 = "oneflow.rsqrt"(%a) : (tensor<4xi32>) -> tensor<4xi32>
  return %0 : tensor<4xi32>
}

// -----

func.func @f(%a: tensor<4xf32>, %b: tensor<4xf32>) -> tensor<4xf32> {
  // expected-error @below {{has the axis 2, which a tensor of rank 1 lacks}}
  %0 = "oneflow.bias_add"(%a, %b) {axis = 2} : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32>
  return %0 : tensor<4xf32>
}

// -----

func.func @f(%a: tensor<4xf32>, %b: tensor<2x2xf32>) -> tensor<4xf32> {
  // expected-error @below {{needs a tensor of rank 1, not 2x2xf32}}
  %0 = "oneflow.bias_add"(%a, %b) {axis = 0} : (tensor<4xf32>, tensor<2x2xf32>) -> tensor<4xf32>
  return %0 : tensor<4xf32>
}

// -----

func.func @f(%a: tensor<2x3xf32>, %b: tensor<4x5xf32>) -> tensor<2x5xf32> {
  // expected-error @below {{needs the size 3 where 4x5xf32 has 4}}
  %0 = "oneflow.matmul"(%a, %b) : (tensor<2x3xf32>, tensor<4x5xf32>) -> tensor<2x5xf32>
  return %0 : tensor<2x5xf32>
}

// -----

func.func @f(%a: tensor<4xf32>, %b: tensor<4xf32>) -> tensor<4xf32> {
  // expected-error @below {{needs operands of rank 2 or more}}
  %0 = "oneflow.matmul"(%a, %b) : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32>
  return %0 : tensor<4xf32>
}

// -----

func.func @f(%a: tensor<4xf32>) -> tensor<5xf32> {
  // expected-error @below {{cannot reshape 4xf32 to 5xf32}}
  %0 = "oneflow.reshape"(%a) {shape = [5]} : (tensor<4xf32>) -> tensor<5xf32>
  return %0 : tensor<5xf32>
}

// -----

func.func @f(%a: tensor<4xf32>) -> tensor<2x2xf32> {
  // expected-error @below {{cannot infer the size of -1 in [-1, -1]}}
  %0 = "oneflow.reshape"(%a) {shape = [-1, -1]} : (tensor<4xf32>) -> tensor<2x2xf32>
  return %0 : tensor<2x2xf32>
}

// -----

func.func @f(%a: tensor<2x2xf32>) -> tensor<2x2xf32> {
  // expected-error @below {{needs a permutation of the axes of 2x2xf32, not [0, 0]}}
  %0 = "oneflow.transpose"(%a) {perm = [0, 0]} : (tensor<2x2xf32>) -> tensor<2x2xf32>
  return %0 : tensor<2x2xf32>
}

// -----

func.func @f(%a: tensor<4xf32>) -> tensor<4xf32> {
  // expected-error @below {{needs padding for each axis}}
  %0 = "oneflow.pad"(%a) {padding_before = [1, 1], padding_after = [1]} : (tensor<4xf32>) -> tensor<4xf32>
  return %0 : tensor<4xf32>
}

// -----

func.func @f(%a: tensor<4xf32>) -> tensor<4xf32> {
  // expected-error @below {{would give a tensor of the shape [-1]}}
  %0 = "oneflow.pad"(%a) {padding_before = [-5], padding_after = [0]} : (tensor<4xf32>) -> tensor<4xf32>
  return %0 : tensor<4xf32>
}

// -----

func.func @f(%a: tensor<2x2xf32>, %b: tensor<2x3xf32>) -> tensor<4x2xf32> {
  // expected-error @below {{cannot join 2x2xf32, 2x3xf32 along axis 0}}
  %0 = "oneflow.concat"(%a, %b) {axis = 0} : (tensor<2x2xf32>, tensor<2x3xf32>) -> tensor<4x2xf32>
  return %0 : tensor<4x2xf32>
}

// -----

func.func @f(%a: tensor<4xf32>, %b: tensor<4xf32>) -> tensor<4xf32> {
  // expected-error @below {{needs a tensor of rank 3 or more}}
  %0 = "oneflow.conv1d"(%a, %b) {kernel_size = [3], strides = [1], dilation_rate = [1], padding_before = [0]} : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32>
  return %0 : tensor<4xf32>
}

// -----

func.func @f(%a: tensor<1x2x4xf32>, %b: tensor<1x3x3xf32>) -> tensor<1x1x2xf32> {
  // expected-error @below {{does not fit 1x2x4xf32}}
  %0 = "oneflow.conv1d"(%a, %b) {kernel_size = [3], strides = [1], dilation_rate = [1], padding_before = [0]} : (tensor<1x2x4xf32>, tensor<1x3x3xf32>) -> tensor<1x1x2xf32>
  return %0 : tensor<1x1x2xf32>
}

// -----

func.func @f(%a: tensor<1x1x2xf32>, %b: tensor<1x1x3xf32>) -> tensor<1x1x1xf32> {
  // expected-error @below {{has a window of 3, which is larger than its padded input}}
  %0 = "oneflow.conv1d"(%a, %b) {kernel_size = [3], strides = [1], dilation_rate = [1], padding_before = [0]} : (tensor<1x1x2xf32>, tensor<1x1x3xf32>) -> tensor<1x1x1xf32>
  return %0 : tensor<1x1x1xf32>
}

// -----

func.func @f(%a: tensor<1x4x4x1xf32>) -> tensor<4xf32> {
  // expected-error @below {{needs a kernel size, stride, dilation and padding for 2 axes}}
  %0 = "oneflow.im2col"(%a) {kernel_size = [3], strides = [1], dilation_rate = [1], padding_before = [0]} : (tensor<1x4x4x1xf32>) -> tensor<4xf32>
  return %0 : tensor<4xf32>
}

// -----

func.func @f(%a: tensor<?xf32>) -> tensor<2xf32> {
  // expected-error @below {{does not support a dynamic size on this axis}}
  %0 = "oneflow.as_strided"(%a) {size = [2], stride = [1], storage_offset = 0} : (tensor<?xf32>) -> tensor<2xf32>
  return %0 : tensor<2xf32>
}
