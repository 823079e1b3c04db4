// RUN: %opt --optimize --target x86-64-avx2 | %reparse | FileCheck %s

// One packed copy in int8 serves a lookup, a layer with dynamic rows and a layer with one row.
// CHECK-LABEL: @one_copy(
// CHECK: "oneflow.variable"() {op_name = "{{.*}}"} : () -> tensor<1x2x32xi8>
// CHECK-NEXT: "oneflow.panel_rows"
// CHECK-NEXT: "oneflow.cast"
// CHECK-NEXT: "oneflow.packed_matmul"{{.*}}rows = 2 : i64, weight_format = "int8"
// CHECK-NEXT: "oneflow.packed_matmul"{{.*}}rows = 1 : i64, weight_format = "int8"
// CHECK-NEXT: return
func.func @one_copy(%ids: tensor<?xi64, ["n"]>, %x: tensor<1x2xf32>) -> (tensor<?x32xf32, ["n"]>, tensor<1x32xf32>) {
  %w = "oneflow.variable"() {op_name = "w", value = dense<3> : tensor<32x2xi8>} : () -> tensor<32x2xi8>
  %0 = "oneflow.cast"(%w) {dtype = f32} : (tensor<32x2xi8>) -> tensor<32x2xf32>
  %1 = "oneflow.gather"(%0, %ids) {axis = 0} : (tensor<32x2xf32>, tensor<?xi64, ["n"]>) -> tensor<?x2xf32, ["n"]>
  %2 = "oneflow.matmul"(%1, %0) {transpose_b = true} : (tensor<?x2xf32, ["n"]>, tensor<32x2xf32>) -> tensor<?x32xf32, ["n"]>
  %3 = "oneflow.matmul"(%x, %0) {transpose_b = true} : (tensor<1x2xf32>, tensor<32x2xf32>) -> tensor<1x32xf32>
  return %2, %3 : tensor<?x32xf32, ["n"]>, tensor<1x32xf32>
}

// -----

// CHECK-LABEL: @unread_state(
// CHECK: "oneflow.state_slice_update"
func.func @unread_state(%x: tensor<2xf32>) -> tensor<2xf32> {
  %s = "oneflow.state"() {op_name = "s"} : () -> tensor<4xf32>
  %0 = "oneflow.slice_update"(%s, %x) {start = [1], stop = [3], step = [1]} : (tensor<4xf32>, tensor<2xf32>) -> tensor<4xf32>
  "oneflow.update_state"(%0) {op_name = "s"} : (tensor<4xf32>) -> ()
  return %x : tensor<2xf32>
}

// -----

// CHECK-LABEL: @shifted_state(
// CHECK: "oneflow.slice_update"
func.func @shifted_state(%x: tensor<2xf32>) -> tensor<2xf32> {
  %s = "oneflow.state"() {op_name = "s"} : () -> tensor<4xf32>
  %0 = "oneflow.slice"(%s) {start = [0], stop = [2], step = [1]} : (tensor<4xf32>) -> tensor<2xf32>
  %1 = "oneflow.slice_update"(%s, %0) {start = [1], stop = [3], step = [1]} : (tensor<4xf32>, tensor<2xf32>) -> tensor<4xf32>
  "oneflow.update_state"(%1) {op_name = "s"} : (tensor<4xf32>) -> ()
  return %x : tensor<2xf32>
}
