// RUN: %opt --verify-diagnostics --lower-to-linalg

func.func @f(%a: tensor<1x3x4xf32>) -> tensor<1x2x2x2xf32> {
  // expected-error @below {{as affine maps}}
  %0 = "oneflow.affine_grid"(%a) {size = [1, 1, 2, 2]} : (tensor<1x3x4xf32>) -> tensor<1x2x2x2xf32>
  return %0 : tensor<1x2x2x2xf32>
}

// -----

func.func @f(%a: tensor<1x1x2x2xf32>, %b: tensor<1x2x2x2xf64>) -> tensor<1x1x2x2xf32> {
  // expected-error @below {{needs floats of one dtype}}
  %0 = "oneflow.grid_sample"(%a, %b) : (tensor<1x1x2x2xf32>, tensor<1x2x2x2xf64>) -> tensor<1x1x2x2xf32>
  return %0 : tensor<1x1x2x2xf32>
}

// -----

func.func @f(%a: tensor<1x1x2x2xf32>, %b: tensor<1x2x2x3xf32>) -> tensor<1x1x2x2xf32> {
  // expected-error @below {{as points in}}
  %0 = "oneflow.grid_sample"(%a, %b) : (tensor<1x1x2x2xf32>, tensor<1x2x2x3xf32>) -> tensor<1x1x2x2xf32>
  return %0 : tensor<1x1x2x2xf32>
}

// -----

func.func @f(%a: tensor<1x3x2x2xf32>, %b: tensor<1x4x2x2xf32>, %c: tensor<1x3x1x1xf32>, %d: tensor<1x0xf32>) -> tensor<1x1x2x2xf32> {
  // expected-error @below {{and its groups}}
  %0 = "oneflow.deform_conv2d"(%a, %b, %c, %d) {offset_groups = 2} : (tensor<1x3x2x2xf32>, tensor<1x4x2x2xf32>, tensor<1x3x1x1xf32>, tensor<1x0xf32>) -> tensor<1x1x2x2xf32>
  return %0 : tensor<1x1x2x2xf32>
}
