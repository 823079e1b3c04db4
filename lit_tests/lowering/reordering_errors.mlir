// RUN: %opt --verify-diagnostics --lower-to-linalg

func.func @roll(%a: tensor<4xf32>) -> tensor<4xf32> {
  // expected-error @below {{one shift for each axis}}
  %0 = "oneflow.roll"(%a) {shifts = [1, 2], dims = [0]} : (tensor<4xf32>) -> tensor<4xf32>
  return %0 : tensor<4xf32>
}

// -----

func.func @diagonal(%a: tensor<4xf32>) -> tensor<4xf32> {
  // expected-error @below {{at least two axes}}
  %0 = "oneflow.diagonal"(%a) : (tensor<4xf32>) -> tensor<4xf32>
  return %0 : tensor<4xf32>
}

// -----

func.func @as_strided(%a: tensor<4xf32>) -> tensor<2xf32> {
  // expected-error @below {{no negative stride}}
  %0 = "oneflow.as_strided"(%a) {size = [2], stride = [-1], storage_offset = 3} : (tensor<4xf32>) -> tensor<2xf32>
  return %0 : tensor<2xf32>
}

// -----

func.func @unfold_tensor(%a: tensor<4xf32>) -> tensor<1x5xf32> {
  // expected-error @below {{cannot fit a window of 5}}
  %0 = "oneflow.unfold_tensor"(%a) {dimension = 0, size = 5, step = 2} : (tensor<4xf32>) -> tensor<1x5xf32>
  return %0 : tensor<1x5xf32>
}
