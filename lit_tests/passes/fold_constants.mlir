// RUN: %opt --fold-constants --print-weights | %reparse | FileCheck %s

// CHECK-LABEL: @arithmetic(
// CHECK-NEXT: "oneflow.variable"() {op_name = "w#{{[0-9]+}}", value = dense<[-2.750000e+00, 1.000000e+00]>
// CHECK-NEXT: return
func.func @arithmetic() -> tensor<2xf32> {
  %w = "oneflow.variable"() {op_name = "w", value = dense<[3.0, 15.0]> : tensor<2xf32>} : () -> tensor<2xf32>
  %two = "oneflow.constant"() {shape = [], dtype = f32, is_floating_value = true, floating_value = 2.0} : () -> tensor<f32>
  %0 = "oneflow.scalar_add"(%w) {has_int_operand = true, int_operand = 1} : (tensor<2xf32>) -> tensor<2xf32>  // 4, 16
  %1 = "oneflow.rsqrt"(%0) : (tensor<2xf32>) -> tensor<2xf32>  // 1/2, 1/4
  %2 = "oneflow.broadcast_div"(%two, %1) : (tensor<f32>, tensor<2xf32>) -> tensor<2xf32>  // 4, 8
  %3 = "oneflow.broadcast_sub"(%w, %2) : (tensor<2xf32>, tensor<2xf32>) -> tensor<2xf32>  // -1, 7
  %4 = "oneflow.broadcast_mul"(%3, %1) : (tensor<2xf32>, tensor<2xf32>) -> tensor<2xf32>  // -1/2, 7/4
  %5 = "oneflow.scalar_mul"(%1) {has_int_operand = true, int_operand = -12} : (tensor<2xf32>) -> tensor<2xf32>  // -6, -3
  %6 = "oneflow.scalar_div"(%5) {has_int_operand = true, int_operand = 4} : (tensor<2xf32>) -> tensor<2xf32>  // -3/2, -3/4
  %7 = "oneflow.add_n"(%4, %6, %6) : (tensor<2xf32>, tensor<2xf32>, tensor<2xf32>) -> tensor<2xf32>  // -7/2, 1/4
  %k = "oneflow.variable"() {op_name = "k", value = dense<0.75> : tensor<f64>} : () -> tensor<f64>
  %8 = "oneflow.cast"(%k) {dtype = f32} : (tensor<f64>) -> tensor<f32>
  %9 = "oneflow.broadcast_add"(%7, %8) : (tensor<2xf32>, tensor<f32>) -> tensor<2xf32>
  return %9 : tensor<2xf32>
}

// CHECK-LABEL: @moves(
// CHECK-NEXT: value = dense<[2, 5, 3, 6, 2, 5, 3, 6]> : tensor<8xi32>
// CHECK-NEXT: return
func.func @moves() -> tensor<8xi32> {
  %w = "oneflow.variable"() {op_name = "w", value = dense<[[1, 2, 3], [4, 5, 6]]> : tensor<2x3xi32>} : () -> tensor<2x3xi32>
  %0 = "oneflow.transpose"(%w) {perm = [1, 0]} : (tensor<2x3xi32>) -> tensor<3x2xi32>
  %1 = "oneflow.slice"(%0) {start = [1, 0], stop = [3, 2], step = [1, 1]} : (tensor<3x2xi32>) -> tensor<2x2xi32>
  %2 = "oneflow.reshape"(%1) {shape = [4]} : (tensor<2x2xi32>) -> tensor<4xi32>
  %3 = "oneflow.concat"(%2, %2) {axis = 0} : (tensor<4xi32>, tensor<4xi32>) -> tensor<8xi32>
  return %3 : tensor<8xi32>
}

// CHECK-LABEL: @narrow(
// CHECK-NEXT: "oneflow.variable"() {op_name = "w#1", value = dense<{{.}}[2, 3], [5, 6]]>
// CHECK-NEXT: return
func.func @narrow() -> tensor<2x2xi32> {
  %w = "oneflow.variable"() {op_name = "w", value = dense<[[1, 2, 3], [4, 5, 6]]> : tensor<2x3xi32>} : () -> tensor<2x3xi32>
  %0 = "oneflow.narrow"(%w) {dim = 1, start = 1, length = 2} : (tensor<2x3xi32>) -> tensor<2x2xi32>
  return %0 : tensor<2x2xi32>
}

// CHECK-LABEL: @keeps_a_broadcast_that_grows(
// CHECK: "oneflow.mul"
func.func @keeps_a_broadcast_that_grows() -> tensor<3x3xf32> {
  %a = "oneflow.variable"() {op_name = "a", value = dense<1.0> : tensor<3x1xf32>} : () -> tensor<3x1xf32>
  %b = "oneflow.variable"() {op_name = "b", value = dense<2.0> : tensor<3xf32>} : () -> tensor<3xf32>
  %0 = "oneflow.broadcast_mul"(%a, %b) : (tensor<3x1xf32>, tensor<3xf32>) -> tensor<3x3xf32>
  return %0 : tensor<3x3xf32>
}

// A zero divisor must raise when the model runs.
// CHECK-LABEL: @keeps_integer_arithmetic(
// CHECK: "oneflow.div"
func.func @keeps_integer_arithmetic() -> tensor<i32> {
  %a = "oneflow.variable"() {op_name = "a", value = dense<0> : tensor<i32>} : () -> tensor<i32>
  %0 = "oneflow.broadcast_div"(%a, %a) : (tensor<i32>, tensor<i32>) -> tensor<i32>
  return %0 : tensor<i32>
}
