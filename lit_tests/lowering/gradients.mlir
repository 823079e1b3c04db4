// RUN: %opt --lower-to-linalg | %reparse | FileCheck %s

// Without a backward pass, these ops compute nothing.
// CHECK-LABEL: @notes(
// CHECK-SAME: %[[X:[a-z0-9]+]]: tensor<4xf32>
// CHECK-NOT: linalg.
// CHECK: return %[[X]]
func.func @notes(%x: tensor<4xf32>, %like: tensor<4xf32>) -> tensor<4xf32> {
  %0 = "oneflow.stop_gradient"(%x) : (tensor<4xf32>) -> tensor<4xf32>
  %1 = "oneflow.straight_through"(%0, %like) : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32>
  %2 = "oneflow.refuse_gradient"(%1) {reason = "no"} : (tensor<4xf32>) -> tensor<4xf32>
  return %2 : tensor<4xf32>
}

// CHECK-LABEL: @custom(
// CHECK-SAME: %{{.+}}: tensor<4xf32>{{.*}}, %[[Y:[a-z0-9]+]]: tensor<4xf32>
// CHECK-NOT: linalg.
// CHECK: return %[[Y]]
func.func @custom(%x: tensor<4xf32>, %y: tensor<4xf32>) -> tensor<4xf32> {
  %0 = "oneflow.custom_gradient"(%x, %y) ({
  ^bb0(%g: tensor<4xf32>):
    "oneflow.yield"(%g) : (tensor<4xf32>) -> ()
  }) {inputs = 1} : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32>
  return %0 : tensor<4xf32>
}
