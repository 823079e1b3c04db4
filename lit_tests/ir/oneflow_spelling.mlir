// What flow.save(graph, ...) writes.
// RUN: %opt | %reparse | FileCheck %s

// The outputs are returned in the order of their names, and an si8 with the code 12 is a boolean.
// CHECK-LABEL: func.func @Graph_0(
// CHECK-SAME: %[[X:.+]]: tensor<2x4xf32>, %[[MASK:.+]]: tensor<2xi1>) -> (tensor<2x4xf32>, tensor<1x2xi1>)
// CHECK: %[[W:.+]] = "oneflow.variable"() {op_name = "oneflow.job"}
// CHECK: %[[NORM:.+]] = "oneflow.normalization"(%[[X]], %[[W]], %[[W]], %[[W]], %[[W]]) {axis = 1 : i64, epsilon = 5.000000e-01 : f64, training = false}
// CHECK: %[[SUM:.+]] = "oneflow.add_n"(%[[NORM]], %[[X]])
// CHECK: %[[ROW:.+]] = "oneflow.expand_dims"(%[[MASK]])
// CHECK: return %[[SUM]], %[[ROW]]
module {
  oneflow.job @Graph_0(%arg0: tensor<2x4xf32>, %arg1: tensor<2xsi8>) -> (tensor<1x2xsi8>, tensor<2x4xf32>) {
    %x = "oneflow.input"(%arg0) {data_type = 2 : i32, is_dynamic = false, nd_sbp = ["B"], op_name = "_Graph_0_input.0.0_2", shape = [2 : si64, 4 : si64]} : (tensor<2x4xf32>) -> tensor<2x4xf32>
    %mask = "oneflow.input"(%arg1) {data_type = 12 : i32, op_name = "_Graph_0_input.0.1_3"} : (tensor<2xsi8>) -> tensor<2xsi8>
    %w = "oneflow.variable"() {data_type = 2 : i32, device_name = ["@0:0"], device_tag = "cpu", hierarchy = [1], op_name = "oneflow.job", output_lbns = ["w/out"], parallel = #sbp.parallel<[] -> [[#sbp.B]]>, scope_symbol_id = 12 : i64, shape = [4 : si64], trainable = false} : () -> tensor<4xf32>
    %0 = "oneflow.normalization_infer"(%x, %w, %w, %w, %w) {axis = 1 : si32, epsilon = 0.5 : f32, momentum = 0.9 : f32, op_name = "n-0", operand_segment_sizes = dense<[1, 1, 1, 1, 1, 0]> : vector<6xi32>, result_segment_sizes = dense<[1, 0, 0]> : vector<3xi32>, training = false} : (tensor<2x4xf32>, tensor<4xf32>, tensor<4xf32>, tensor<4xf32>, tensor<4xf32>) -> tensor<2x4xf32>
    %1 = "oneflow.add_n2"(%0, %x) {op_name = "add_n-1", op_type_name = "add_n"} : (tensor<2x4xf32>, tensor<2x4xf32>) -> tensor<2x4xf32>
    %2 = "oneflow.expand_dims"(%mask) {axis = 0 : si32} : (tensor<2xsi8>) -> tensor<1x2xsi8>
    %second = "oneflow.output"(%2) {data_type = 12 : i32, op_name = "_Graph_0_output.0.0.1_10"} : (tensor<1x2xsi8>) -> tensor<1x2xsi8>
    %first = "oneflow.output"(%1) {data_type = 2 : i32, op_name = "_Graph_0_output.0.0.0_9"} : (tensor<2x4xf32>) -> tensor<2x4xf32>
    oneflow.return %second, %first : tensor<1x2xsi8>, tensor<2x4xf32>
  }
}
