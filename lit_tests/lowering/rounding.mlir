// RUN: %opt --lower-to-linalg | %reparse | FileCheck %s

// CHECK-LABEL: @ceil(
// CHECK: linalg.generic
// CHECK: (%[[IN:.+]]: f32, %{{.+}}: f32):
// CHECK: math.ceil %[[IN]]
func.func @ceil(%a: tensor<4xf32>) -> tensor<4xf32> {
  %0 = "oneflow.ceil"(%a) : (tensor<4xf32>) -> tensor<4xf32>
  return %0 : tensor<4xf32>
}

// CHECK-LABEL: @floor(
// CHECK: linalg.generic
// CHECK: (%[[IN:.+]]: f32, %{{.+}}: f32):
// CHECK: math.floor %[[IN]]
func.func @floor(%a: tensor<4xf32>) -> tensor<4xf32> {
  %0 = "oneflow.floor"(%a) : (tensor<4xf32>) -> tensor<4xf32>
  return %0 : tensor<4xf32>
}

// CHECK-LABEL: @trunc(
// CHECK: linalg.generic
// CHECK: (%[[IN:.+]]: f32, %{{.+}}: f32):
// CHECK: math.trunc %[[IN]]
func.func @trunc(%a: tensor<4xf32>) -> tensor<4xf32> {
  %0 = "oneflow.trunc"(%a) : (tensor<4xf32>) -> tensor<4xf32>
  return %0 : tensor<4xf32>
}

// CHECK-LABEL: @round(
// CHECK: linalg.generic
// CHECK: (%[[IN:.+]]: f32, %{{.+}}: f32):
// CHECK: math.roundeven %[[IN]]
func.func @round(%a: tensor<4xf32>) -> tensor<4xf32> {
  %0 = "oneflow.round"(%a) : (tensor<4xf32>) -> tensor<4xf32>
  return %0 : tensor<4xf32>
}

// CHECK-LABEL: @rint(
// CHECK: linalg.generic
// CHECK: (%[[IN:.+]]: f32, %{{.+}}: f32):
// CHECK: math.roundeven %[[IN]]
func.func @rint(%a: tensor<4xf32>) -> tensor<4xf32> {
  %0 = "oneflow.rint"(%a) : (tensor<4xf32>) -> tensor<4xf32>
  return %0 : tensor<4xf32>
}
