// RUN: %opt --split-input-file --lower-to-linalg | FileCheck %s

// Each branch calls a function of its own.
// CHECK-LABEL: func.func @cond(
// CHECK: %[[FLAG:.+]] = arith.cmpi ne
// CHECK: scf.if %[[FLAG]] -> (tensor<4xf32>)
// CHECK-NEXT: call @cond.region0(
// CHECK: } else {
// CHECK-NEXT: call @cond.region1(
// CHECK: func.func private @cond.region0(
// CHECK: arith.negf
// CHECK: func.func private @cond.region1(%[[X:.+]]: tensor<4xf32>)
// CHECK-NEXT: return %[[X]]
func.func @cond(%flag: tensor<i1>, %x: tensor<4xf32>) -> tensor<4xf32> {
  %0 = "oneflow.cond"(%flag, %x) ({
  ^bb0(%a: tensor<4xf32>):
    %1 = "oneflow.negative"(%a) : (tensor<4xf32>) -> tensor<4xf32>
    "oneflow.yield"(%1) : (tensor<4xf32>) -> ()
  }, {
  ^bb0(%a: tensor<4xf32>):
    "oneflow.yield"(%a) : (tensor<4xf32>) -> ()
  }) : (tensor<i1>, tensor<4xf32>) -> tensor<4xf32>
  return %0 : tensor<4xf32>
}

// -----

// Only the first operand is carried. The second stays the same in each step.
// CHECK-LABEL: func.func @while(
// CHECK: scf.while (%[[X:[a-z0-9]+]] = %{{[a-z0-9]+}}) : (tensor<f32>) -> tensor<f32>
// CHECK-NEXT: call @while.region0(%[[X]], %[[LIMIT:[a-z0-9]+]])
// CHECK: scf.condition(%{{.+}}) %[[X]]
// CHECK: %[[NEXT:.+]] = func.call @while.region1(%{{.+}}, %[[LIMIT]])
// CHECK-NEXT: scf.yield %[[NEXT]]
func.func @while(%x: tensor<f32>, %limit: tensor<f32>) -> tensor<f32> {
  %0 = "oneflow.while"(%x, %limit) ({
  ^bb0(%a: tensor<f32>, %b: tensor<f32>):
    %1 = "oneflow.broadcast_less"(%a, %b) : (tensor<f32>, tensor<f32>) -> tensor<i1>
    "oneflow.yield"(%1) : (tensor<i1>) -> ()
  }, {
  ^bb0(%a: tensor<f32>, %b: tensor<f32>):
    %1 = "oneflow.square"(%a) : (tensor<f32>) -> tensor<f32>
    "oneflow.yield"(%1) : (tensor<f32>) -> ()
  }) : (tensor<f32>, tensor<f32>) -> tensor<f32>
  return %0 : tensor<f32>
}

// -----

// CHECK: util.global private @parameter.weight0 = #flow.parameter.named<"model"::"parameter.weight0">
// CHECK-LABEL: func.func @parameter(
// CHECK: %[[W:.+]] = util.global.load @parameter.weight0 : tensor<2xf32>
// CHECK: return %[[W]]
func.func @parameter() -> tensor<2xf32> {
  %0 = "oneflow.parameter"() {op_name = "w"} : () -> tensor<2xf32>
  return %0 : tensor<2xf32>
}

// -----

// The state follows the inputs, and its next value follows the outputs.
// CHECK-LABEL: func.func @state(
// CHECK-SAME: %{{.+}}: tensor<i32>, %[[OLD:.+]]: tensor<2xf32>) -> (tensor<i32>, tensor<2xf32>)
// CHECK: %[[NEW:.+]] = linalg.generic {{.*}} ins(%[[OLD]] :
// CHECK: return %{{.+}}, %[[NEW]]
func.func @state(%x: tensor<i32>) -> tensor<i32> {
  %0 = "oneflow.state"() {op_name = "s"} : () -> tensor<2xf32>
  %1 = "oneflow.negative"(%0) : (tensor<2xf32>) -> tensor<2xf32>
  "oneflow.update_state"(%1) {op_name = "s"} : (tensor<2xf32>) -> ()
  return %x : tensor<i32>
}
