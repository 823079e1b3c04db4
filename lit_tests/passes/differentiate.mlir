// RUN: %opt --differentiate --split-input-file --verify-diagnostics | FileCheck %s

// A broadcast is summed, and a weight's gradient follows the inputs'.
// CHECK-LABEL: @scaled(
// CHECK-SAME: %[[X:.+]]: tensor<2x3xf32>, %[[G:.+]]: tensor<2x3xf32>) -> (tensor<2x3xf32>, tensor<3xf32>)
// CHECK: %[[W:.+]] = "oneflow.variable"
// CHECK: %[[OF_X:.+]] = "oneflow.mul"(%[[G]], %[[W]])
// CHECK: %[[PRODUCT:.+]] = "oneflow.mul"(%[[G]], %[[X]])
// CHECK: %[[OF_W:.+]] = "oneflow.reduce"(%[[PRODUCT]]) {axis = [0]
// CHECK: return %[[OF_X]], %[[OF_W]]
func.func @scaled(%x: tensor<2x3xf32>) -> tensor<2x3xf32> {
  %w = "oneflow.variable"() {op_name = "w"} : () -> tensor<3xf32>
  %y = "oneflow.broadcast_mul"(%x, %w) : (tensor<2x3xf32>, tensor<3xf32>) -> tensor<2x3xf32>
  return %y : tensor<2x3xf32>
}

// -----

// CHECK-LABEL: @stopped(
// CHECK-SAME: %[[X:.+]]: tensor<3xf32>, %[[G:.+]]: tensor<3xf32>)
// CHECK-NEXT: %[[OF_X:.+]] = "oneflow.mul"(%[[G]], %[[X]])
// CHECK-NEXT: return %[[OF_X]]
func.func @stopped(%x: tensor<3xf32>) -> tensor<3xf32> {
  %c = "oneflow.stop_gradient"(%x) : (tensor<3xf32>) -> tensor<3xf32>
  %y = "oneflow.mul"(%x, %c) : (tensor<3xf32>, tensor<3xf32>) -> tensor<3xf32>
  return %y : tensor<3xf32>
}

// -----

// The loop runs once more to keep its carried values, and then backwards.
// CHECK-LABEL: @loop(
// CHECK: "oneflow.scan"
// CHECK: "oneflow.flip"
// CHECK: "oneflow.scan"
// CHECK: "oneflow.flip"
func.func @loop(%h: tensor<3xf32>, %xs: tensor<5x3xf32>) -> tensor<3xf32> {
  %last = "oneflow.scan"(%h, %xs) ({
  ^bb0(%carry: tensor<3xf32>, %row: tensor<3xf32>):
    %next = "oneflow.mul"(%carry, %row) : (tensor<3xf32>, tensor<3xf32>) -> tensor<3xf32>
    "oneflow.yield"(%next) : (tensor<3xf32>) -> ()
  }) {carried = 1, scanned = 1} : (tensor<3xf32>, tensor<5x3xf32>) -> tensor<3xf32>
  return %last : tensor<3xf32>
}

// -----

// A result whose size comes from data takes a gradient too.
// CHECK-LABEL: @sized_by_data(
// CHECK-SAME: tensor<f32>, %{{.+}}: tensor<i64>, %{{.+}}: tensor<?xf32, ["_seed0_0"]>) -> tensor<f32>
func.func @sized_by_data(%x: tensor<f32>, %count: tensor<i64>) -> tensor<?xf32, ["n"]> {
  "oneflow.define_size"(%count) {name = "n"} : (tensor<i64>) -> ()
  %y = "oneflow.expand"(%x) {expand_shape = ["n"]} : (tensor<f32>) -> tensor<?xf32, ["n"]>
  return %y : tensor<?xf32, ["n"]>
}

// -----

func.func @without_a_rule(%x: tensor<3xf32>, %m: tensor<f32>) -> tensor<3xf32> {
  // expected-error @below {{'oneflow.check_range' has no gradient}}
  %y = "oneflow.check_range"(%x, %m) {low = -1.0, high = 1.0, share = 0.0} : (tensor<3xf32>, tensor<f32>) -> tensor<3xf32>
  return %y : tensor<3xf32>
}
