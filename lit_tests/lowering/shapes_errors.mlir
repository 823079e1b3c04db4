// RUN: %opt --verify-diagnostics --lower-to-linalg

func.func @slice(%a: tensor<4xf32>) -> tensor<3xf32> {
  // expected-error @below {{a positive step}}
  %0 = "oneflow.slice"(%a) {start = [3], stop = [0], step = [-1]} : (tensor<4xf32>) -> tensor<3xf32>
  return %0 : tensor<3xf32>
}

// -----

func.func @slice_update(%a: tensor<4xf32>, %b: tensor<2xf32>) -> tensor<4xf32> {
  // expected-error @below {{needs a value of the type 3xf32}}
  %0 = "oneflow.slice_update"(%a, %b) {start = [1], stop = [4], step = [1]} : (tensor<4xf32>, tensor<2xf32>) -> tensor<4xf32>
  return %0 : tensor<4xf32>
}

// -----

func.func @narrow(%a: tensor<4xf32>) -> tensor<2xf32> {
  // expected-error @below {{cannot take 2 elements from 3}}
  %0 = "oneflow.narrow"(%a) {dim = 0, start = 3, length = 2} : (tensor<4xf32>) -> tensor<2xf32>
  return %0 : tensor<2xf32>
}

// -----

func.func @narrow(%a: tensor<4xf32>) -> tensor<1xf32> {
  // expected-error @below {{cannot take 1 elements from -1}}
  %0 = "oneflow.narrow"(%a) {dim = 0, start = -1, length = 1} : (tensor<4xf32>) -> tensor<1xf32>
  return %0 : tensor<1xf32>
}

// -----

func.func @reshape(%a: tensor<4xf32>) -> tensor<2x2xf32> {
  // expected-error @below {{cannot infer the size of -1}}
  %0 = "oneflow.reshape"(%a) {shape = [-1, -1]} : (tensor<4xf32>) -> tensor<2x2xf32>
  return %0 : tensor<2x2xf32>
}
