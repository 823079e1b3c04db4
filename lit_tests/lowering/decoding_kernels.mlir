// RUN: %opt --lower-to-linalg | %reparse | FileCheck %s

// CHECK-LABEL: @panel_rows(
// CHECK: cf.assert {{.*}}an index is out of range for the size 7
// CHECK: flow.dispatch @panel_rows_0::@panel_rows_0[%{{.+}}](%arg0, %arg1)
func.func @panel_rows(%ids: tensor<3xi64>, %panels: tensor<1x5x8xi8>) -> tensor<3x5xf32> {
  %0 = "oneflow.panel_rows"(%ids, %panels) {filters = 7, lanes = 4, weight_format = "int8"} : (tensor<3xi64>, tensor<1x5x8xi8>) -> tensor<3x5xf32>
  return %0 : tensor<3x5xf32>
}

// -----

// CHECK: vector.reduction <add>
// CHECK: math.sqrt
// CHECK: vector.store
// CHECK-LABEL: @row_rms_norm(
// CHECK: flow.dispatch @rms_norm_0::@rms_norm_0[%{{.+}}](%arg0, %arg1)
func.func @row_rms_norm(%x: tensor<3x8xf32>, %gamma: tensor<8xf32>) -> tensor<3x8xf32> {
  %0 = "oneflow.row_rms_norm"(%x, %gamma) {epsilon = 0.5, lanes = 4} : (tensor<3x8xf32>, tensor<8xf32>) -> tensor<3x8xf32>
  return %0 : tensor<3x8xf32>
}

// -----

// CHECK-LABEL: @state_slice_update(
// CHECK-SAME: iree.abi.output
// CHECK-NOT: linalg.generic
// CHECK: tensor.insert_slice %{{.+}} into %arg1[1] [2] [1]
func.func @state_slice_update(%x: tensor<2xf32>) -> tensor<2xf32> {
  %s = "oneflow.state"() {op_name = "s"} : () -> tensor<4xf32>
  %0 = "oneflow.state_slice_update"(%s, %x) {start = [1], stop = [3], step = [1]} : (tensor<4xf32>, tensor<2xf32>) -> tensor<4xf32>
  "oneflow.update_state"(%0) {op_name = "s"} : (tensor<4xf32>) -> ()
  return %x : tensor<2xf32>
}
