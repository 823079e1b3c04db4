// RUN: %opt --lower-to-linalg | %reparse | FileCheck %s

// CHECK-LABEL: @where(
// CHECK: (%[[BYTE:.+]]: i8, %[[X:.+]]: f32, %[[Y:.+]]: f32, %{{.+}}: f32)
// CHECK: %[[HOLDS:.+]] = arith.cmpi ne, %[[BYTE]]
// CHECK: arith.select %[[HOLDS]], %[[X]], %[[Y]]
func.func @where(%a: tensor<4xi1>, %b: tensor<4xf32>, %c: tensor<4xf32>) -> tensor<4xf32> {
  %0 = "oneflow.where"(%a, %b, %c) : (tensor<4xi1>, tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32>
  return %0 : tensor<4xf32>
}

// CHECK-LABEL: @where_scalar_x(
// CHECK: %[[X:.+]] = arith.constant 7 : i64
// CHECK: arith.select %{{.+}}, %[[X]], %in
func.func @where_scalar_x(%a: tensor<4xi1>, %b: tensor<4xi64>) -> tensor<4xi64> {
  %0 = "oneflow.where_scalar_x"(%a, %b) {has_int_operand = true, int_operand = 7} : (tensor<4xi1>, tensor<4xi64>) -> tensor<4xi64>
  return %0 : tensor<4xi64>
}

// CHECK-LABEL: @where_scalar_y(
// CHECK: %[[Y:.+]] = arith.constant 1.500000e+00 : f64
// CHECK: arith.select %{{.+}}, %in{{.*}}, %[[Y]]
func.func @where_scalar_y(%a: tensor<4xi1>, %b: tensor<4xf64>) -> tensor<4xf64> {
  %0 = "oneflow.where_scalar_y"(%a, %b) {has_float_operand = true, float_operand = 1.5} : (tensor<4xi1>, tensor<4xf64>) -> tensor<4xf64>
  return %0 : tensor<4xf64>
}

// CHECK-LABEL: @where_scalar_xy(
// CHECK: %[[X:.+]] = arith.constant 3 : i64
// CHECK: %[[Y:.+]] = arith.constant 4 : i64
// CHECK: arith.select %{{.+}}, %[[X]], %[[Y]]
func.func @where_scalar_xy(%a: tensor<4xi1>) -> tensor<4xi64> {
  %0 = "oneflow.where_scalar_xy"(%a) {has_x_int_operand = true, x_int_operand = 3, has_y_int_operand = true, y_int_operand = 4} : (tensor<4xi1>) -> tensor<4xi64>
  return %0 : tensor<4xi64>
}

// CHECK-LABEL: @masked_fill(
// CHECK: %[[VALUE:.+]] = arith.constant 1.500000e+00 : f32
// CHECK: arith.select %{{.+}}, %[[VALUE]], %in
func.func @masked_fill(%a: tensor<4xf32>, %b: tensor<4xi1>) -> tensor<4xf32> {
  %0 = "oneflow.masked_fill"(%a, %b) {has_float_operand = true, float_operand = 1.5} : (tensor<4xf32>, tensor<4xi1>) -> tensor<4xf32>
  return %0 : tensor<4xf32>
}

// CHECK-LABEL: @tril(
// CHECK: %[[COLUMN:.+]] = linalg.index 1
// CHECK: %[[ROW:.+]] = linalg.index 0
// CHECK: %[[OFFSET:.+]] = arith.subi %[[COLUMN]], %[[ROW]]
// CHECK: %[[LIMIT:.+]] = arith.constant 1 : index
// CHECK: %[[KEPT:.+]] = arith.cmpi sle, %[[OFFSET]], %[[LIMIT]]
// CHECK: %[[FILL:.+]] = arith.constant 1.500000e+00
// CHECK: arith.select %[[KEPT]], %in, %[[FILL]]
func.func @tril(%a: tensor<3x4xf32>) -> tensor<3x4xf32> {
  %0 = "oneflow.tril"(%a) {diagonal = 1, is_floating_fill_value = true, floating_fill_value = 1.5} : (tensor<3x4xf32>) -> tensor<3x4xf32>
  return %0 : tensor<3x4xf32>
}

// CHECK-LABEL: @triu(
// CHECK: %[[COLUMN:.+]] = linalg.index 1
// CHECK: %[[ROW:.+]] = linalg.index 0
// CHECK: %[[OFFSET:.+]] = arith.subi %[[COLUMN]], %[[ROW]]
// CHECK: %[[LIMIT:.+]] = arith.constant -1 : index
// CHECK: %[[KEPT:.+]] = arith.cmpi sge, %[[OFFSET]], %[[LIMIT]]
// CHECK: %[[FILL:.+]] = arith.constant 0.000000e+00
// CHECK: arith.select %[[KEPT]], %in, %[[FILL]]
func.func @triu(%a: tensor<3x4xf32>) -> tensor<3x4xf32> {
  %0 = "oneflow.triu"(%a) {diagonal = -1} : (tensor<3x4xf32>) -> tensor<3x4xf32>
  return %0 : tensor<3x4xf32>
}
