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

// CHECK-LABEL: @tensor_constant(
// CHECK-SAME: %[[X:[a-z0-9]+]]:
// CHECK: linalg.generic {{.*}} ins(%[[X]] : tensor<f32>) outs(%{{.+}} : tensor<4xf32>)
func.func @tensor_constant(%a: tensor<f32>) -> tensor<4xf32> {
  %0 = "oneflow.tensor_constant"(%a) {shape = [4], dtype = f32} : (tensor<f32>) -> tensor<4xf32>
  return %0 : tensor<4xf32>
}

// CHECK-LABEL: @empty(
// CHECK: %[[ZERO:.+]] = arith.constant 0.000000e+00
// CHECK: %[[ZEROS:.+]] = linalg.fill ins(%[[ZERO]] : f32)
// CHECK: return %[[ZEROS]]
func.func @empty() -> tensor<4xf32> {
  %0 = "oneflow.empty"() {shape = [4], dtype = f32} : () -> tensor<4xf32>
  return %0 : tensor<4xf32>
}

// CHECK-LABEL: @fill(
// CHECK: %[[VALUE:.+]] = arith.constant 7 : i32
// CHECK: linalg.fill ins(%[[VALUE]] : i32)
func.func @fill(%a: tensor<4xi32>) -> tensor<4xi32> {
  %0 = "oneflow.fill_"(%a) {integral_value = 7} : (tensor<4xi32>) -> tensor<4xi32>
  return %0 : tensor<4xi32>
}

// CHECK-LABEL: @fill_tensor(
// CHECK-SAME: %[[VALUE:[a-z0-9]+]]: tensor<f32>
// CHECK: linalg.generic {{.*}} ins(%[[VALUE]] : tensor<f32>) outs(%{{.+}} : tensor<4xf32>)
func.func @fill_tensor(%a: tensor<4xf32>, %b: tensor<f32>) -> tensor<4xf32> {
  %0 = "oneflow.fill_tensor_"(%a, %b) : (tensor<4xf32>, tensor<f32>) -> tensor<4xf32>
  return %0 : tensor<4xf32>
}

// CHECK-LABEL: @eye(
// CHECK: %[[ROW:.+]] = linalg.index 0
// CHECK: %[[COLUMN:.+]] = linalg.index 1
// CHECK: %[[SAME:.+]] = arith.cmpi eq, %[[ROW]], %[[COLUMN]]
// CHECK: arith.uitofp %[[SAME]]
func.func @eye() -> tensor<2x3xf32> {
  %0 = "oneflow.eye"() {rows = 2, cols = 3, dtype = f32} : () -> tensor<2x3xf32>
  return %0 : tensor<2x3xf32>
}

// CHECK-LABEL: @arange(
// CHECK: linalg.index 0
// CHECK: %[[STEP:.+]] = arith.constant 3 : i64
// CHECK: %[[DISTANCE:.+]] = arith.muli %{{.+}}, %[[STEP]]
// CHECK: %[[START:.+]] = arith.constant 2 : i64
// CHECK: arith.addi %[[DISTANCE]], %[[START]]
func.func @arange() -> tensor<3xi64> {
  %0 = "oneflow.arange"() {dtype = i64, integer_start = 2, integer_limit = 9, integer_delta = 3} : () -> tensor<3xi64>
  return %0 : tensor<3xi64>
}
