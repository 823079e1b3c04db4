// RUN: %opt --lower-to-linalg | %reparse | FileCheck %s

// CHECK-LABEL: @constant_float(
// CHECK: %[[CONSTANT:.+]] = arith.constant 2.500000e+00 : f32
// CHECK: %[[FILL:.+]] = linalg.fill ins(%[[CONSTANT]] : f32)
// CHECK: return %[[FILL]] : tensor<4xf32>
func.func @constant_float() -> tensor<4xf32> {
  %0 = "oneflow.constant"() {shape = [4], dtype = f32, is_floating_value = true, floating_value = 2.5} : () -> tensor<4xf32>
  return %0 : tensor<4xf32>
}

// CHECK-LABEL: @constant_integer(
// CHECK: %[[CONSTANT:.+]] = arith.constant 7 : i64
// CHECK: %[[FILL:.+]] = linalg.fill ins(%[[CONSTANT]] : i64)
// CHECK: return %[[FILL]] : tensor<i64>
func.func @constant_integer() -> tensor<i64> {
  %0 = "oneflow.constant"() {shape = [], dtype = i64, integer_value = 7} : () -> tensor<i64>
  return %0 : tensor<i64>
}

// CHECK-LABEL: @variable(
// CHECK: %[[LOAD:.+]] = util.global.load @variable.weight0 : tensor<4xf32>
// CHECK: return %[[LOAD]] : tensor<4xf32>
func.func @variable() -> tensor<4xf32> {
  %0 = "oneflow.variable"() {op_name = "fc.weight"} : () -> tensor<4xf32>
  return %0 : tensor<4xf32>
}
