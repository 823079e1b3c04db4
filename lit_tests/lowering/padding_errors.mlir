// RUN: %opt --verify-diagnostics --lower-to-linalg

func.func @f(%a: tensor<1x2x3xf32>) -> tensor<1x2x6xf32> {
  // expected-error @below {{smaller than the axis it reflects}}
  %0 = "oneflow.reflection_pad1d"(%a) {padding = [3, 0]} : (tensor<1x2x3xf32>) -> tensor<1x2x6xf32>
  return %0 : tensor<1x2x6xf32>
}

// -----

func.func @f(%a: tensor<1x2x3x3xf32>) -> tensor<1x2x3x5xf32> {
  // expected-error @below {{two amounts for each spatial axis}}
  %0 = "oneflow.replication_pad2d"(%a) {padding = [1, 1]} : (tensor<1x2x3x3xf32>) -> tensor<1x2x3x5xf32>
  return %0 : tensor<1x2x3x5xf32>
}

// -----

func.func @f(%a: tensor<1x2x0xf32>) -> tensor<1x2x2xf32> {
  // expected-error @below {{needs elements}}
  %0 = "oneflow.replication_pad1d"(%a) {padding = [1, 1]} : (tensor<1x2x0xf32>) -> tensor<1x2x2xf32>
  return %0 : tensor<1x2x2xf32>
}
