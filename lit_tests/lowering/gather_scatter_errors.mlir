// RUN: %opt --lower-to-linalg --verify-diagnostics

func.func @narrow_table(%x: tensor<4x8xf32>, %table: tensor<5x7xf32>, %sources: tensor<6xi64>, %targets: tensor<6xi64>) -> tensor<4x8xf32> {
  // expected-error @below {{cannot add rows of 5x7xf32 to 4x8xf32 along axis 0}}
  %0 = "oneflow.gather_scatter_add"(%x, %table, %sources, %targets) {axis = 0} : (tensor<4x8xf32>, tensor<5x7xf32>, tensor<6xi64>, tensor<6xi64>) -> tensor<4x8xf32>
  return %0 : tensor<4x8xf32>
}

// -----

func.func @fewer_sources(%x: tensor<4x8xf32>, %table: tensor<5x8xf32>, %sources: tensor<1xi64>, %targets: tensor<6xi64>) -> tensor<4x8xf32> {
  // expected-error @below {{cannot take 1xi64 and 6xi64 as edges along axis 0}}
  %0 = "oneflow.gather_scatter_add"(%x, %table, %sources, %targets) {axis = 0} : (tensor<4x8xf32>, tensor<5x8xf32>, tensor<1xi64>, tensor<6xi64>) -> tensor<4x8xf32>
  return %0 : tensor<4x8xf32>
}

// -----

func.func @float_ids(%x: tensor<4x8xf32>, %table: tensor<5x8xf32>, %sources: tensor<6xf32>, %targets: tensor<6xi64>) -> tensor<4x8xf32> {
  // expected-error @below {{needs integer indices, not float32}}
  %0 = "oneflow.gather_scatter_add"(%x, %table, %sources, %targets) {axis = 0} : (tensor<4x8xf32>, tensor<5x8xf32>, tensor<6xf32>, tensor<6xi64>) -> tensor<4x8xf32>
  return %0 : tensor<4x8xf32>
}

// -----

func.func @integers(%x: tensor<4x8xi32>, %table: tensor<5x8xi32>, %sources: tensor<6xi64>, %targets: tensor<6xi64>) -> tensor<4x8xi32> {
  // expected-error @below {{does not support int32}}
  %0 = "oneflow.gather_scatter_add"(%x, %table, %sources, %targets) {axis = 0} : (tensor<4x8xi32>, tensor<5x8xi32>, tensor<6xi64>, tensor<6xi64>) -> tensor<4x8xi32>
  return %0 : tensor<4x8xi32>
}

// -----

func.func @short_scale(%x: tensor<4x8xf32>, %table: tensor<5x8xf32>, %sources: tensor<6xi64>, %targets: tensor<6xi64>, %scale: tensor<5x1xf32>) -> tensor<4x8xf32> {
  // expected-error @below {{cannot scale 6x8xf32 by 5x1xf32}}
  %0 = "oneflow.scaled_gather_scatter_add"(%x, %table, %sources, %targets, %scale) {axis = 0} : (tensor<4x8xf32>, tensor<5x8xf32>, tensor<6xi64>, tensor<6xi64>, tensor<5x1xf32>) -> tensor<4x8xf32>
  return %0 : tensor<4x8xf32>
}

// -----

func.func @no_such_divisor(%x: tensor<4x8xf32>, %table: tensor<5x8xf32>, %sources: tensor<6xi64>, %targets: tensor<6xi64>, %scale: tensor<6x1xf32>) -> tensor<4x8xf32> {
  // expected-error @below {{has 1 scales, so [1] cannot be their positions}}
  %0 = "oneflow.scaled_gather_scatter_add"(%x, %table, %sources, %targets, %scale) {axis = 0, divisors = [1]} : (tensor<4x8xf32>, tensor<5x8xf32>, tensor<6xi64>, tensor<6xi64>, tensor<6x1xf32>) -> tensor<4x8xf32>
  return %0 : tensor<4x8xf32>
}
