// RUN: %opt --lower-to-linalg | %reparse | FileCheck %s

// CHECK-LABEL: @broadcast_equal(
// CHECK: linalg.generic
// CHECK: (%[[IN:.+]]: f32, %[[IN2:.+]]: f32, %{{.+}}: i8):
// CHECK: %[[CMPF:.+]] = arith.cmpf oeq, %[[IN]], %[[IN2]]
// CHECK: arith.extui %[[CMPF]] : i1 to i8
func.func @broadcast_equal(%a: tensor<4xf32>, %b: tensor<4xf32>) -> tensor<4xi1> {
  %0 = "oneflow.broadcast_equal"(%a, %b) : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xi1>
  return %0 : tensor<4xi1>
}

// CHECK-LABEL: @broadcast_not_equal(
// CHECK: linalg.generic
// CHECK: (%[[IN:.+]]: f32, %[[IN2:.+]]: f32, %{{.+}}: i8):
// CHECK: %[[CMPF:.+]] = arith.cmpf une, %[[IN]], %[[IN2]]
// CHECK: arith.extui %[[CMPF]] : i1 to i8
func.func @broadcast_not_equal(%a: tensor<4xf32>, %b: tensor<4xf32>) -> tensor<4xi1> {
  %0 = "oneflow.broadcast_not_equal"(%a, %b) : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xi1>
  return %0 : tensor<4xi1>
}

// CHECK-LABEL: @broadcast_less(
// CHECK: linalg.generic
// CHECK: (%[[IN:.+]]: f32, %[[IN2:.+]]: f32, %{{.+}}: i8):
// CHECK: %[[CMPF:.+]] = arith.cmpf olt, %[[IN]], %[[IN2]]
// CHECK: arith.extui %[[CMPF]] : i1 to i8
func.func @broadcast_less(%a: tensor<4xf32>, %b: tensor<4xf32>) -> tensor<4xi1> {
  %0 = "oneflow.broadcast_less"(%a, %b) : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xi1>
  return %0 : tensor<4xi1>
}

// CHECK-LABEL: @broadcast_less_equal(
// CHECK: linalg.generic
// CHECK: (%[[IN:.+]]: f32, %[[IN2:.+]]: f32, %{{.+}}: i8):
// CHECK: %[[CMPF:.+]] = arith.cmpf ole, %[[IN]], %[[IN2]]
// CHECK: arith.extui %[[CMPF]] : i1 to i8
func.func @broadcast_less_equal(%a: tensor<4xf32>, %b: tensor<4xf32>) -> tensor<4xi1> {
  %0 = "oneflow.broadcast_less_equal"(%a, %b) : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xi1>
  return %0 : tensor<4xi1>
}

// CHECK-LABEL: @broadcast_greater(
// CHECK: linalg.generic
// CHECK: (%[[IN:.+]]: f32, %[[IN2:.+]]: f32, %{{.+}}: i8):
// CHECK: %[[CMPF:.+]] = arith.cmpf ogt, %[[IN]], %[[IN2]]
// CHECK: arith.extui %[[CMPF]] : i1 to i8
func.func @broadcast_greater(%a: tensor<4xf32>, %b: tensor<4xf32>) -> tensor<4xi1> {
  %0 = "oneflow.broadcast_greater"(%a, %b) : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xi1>
  return %0 : tensor<4xi1>
}

// CHECK-LABEL: @broadcast_greater_equal(
// CHECK: linalg.generic
// CHECK: (%[[IN:.+]]: f32, %[[IN2:.+]]: f32, %{{.+}}: i8):
// CHECK: %[[CMPF:.+]] = arith.cmpf oge, %[[IN]], %[[IN2]]
// CHECK: arith.extui %[[CMPF]] : i1 to i8
func.func @broadcast_greater_equal(%a: tensor<4xf32>, %b: tensor<4xf32>) -> tensor<4xi1> {
  %0 = "oneflow.broadcast_greater_equal"(%a, %b) : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xi1>
  return %0 : tensor<4xi1>
}

// CHECK-LABEL: @broadcast_less_unsigned(
// CHECK: linalg.generic
// CHECK: (%[[IN:.+]]: i8, %[[IN2:.+]]: i8, %{{.+}}: i8):
// CHECK: %[[CMPI:.+]] = arith.cmpi ult, %[[IN]], %[[IN2]]
// CHECK: arith.extui %[[CMPI]] : i1 to i8
func.func @broadcast_less_unsigned(%a: tensor<4xui8>, %b: tensor<4xui8>) -> tensor<4xi1> {
  %0 = "oneflow.broadcast_less"(%a, %b) : (tensor<4xui8>, tensor<4xui8>) -> tensor<4xi1>
  return %0 : tensor<4xi1>
}

// CHECK-LABEL: @scalar_logical_equal(
// CHECK: linalg.generic
// CHECK: (%[[IN:.+]]: i32, %{{.+}}: i8):
// CHECK: %[[CONSTANT:.+]] = arith.constant 3 : i32
// CHECK: %[[CMPI:.+]] = arith.cmpi eq, %[[IN]], %[[CONSTANT]]
// CHECK: arith.extui %[[CMPI]] : i1 to i8
func.func @scalar_logical_equal(%a: tensor<4xi32>) -> tensor<4xi1> {
  %0 = "oneflow.scalar_logical_equal"(%a) {has_int_operand = true, int_operand = 3} : (tensor<4xi32>) -> tensor<4xi1>
  return %0 : tensor<4xi1>
}

// CHECK-LABEL: @scalar_logical_not_equal(
// CHECK: linalg.generic
// CHECK: (%[[IN:.+]]: i32, %{{.+}}: i8):
// CHECK: %[[CONSTANT:.+]] = arith.constant 3 : i32
// CHECK: %[[CMPI:.+]] = arith.cmpi ne, %[[IN]], %[[CONSTANT]]
// CHECK: arith.extui %[[CMPI]] : i1 to i8
func.func @scalar_logical_not_equal(%a: tensor<4xi32>) -> tensor<4xi1> {
  %0 = "oneflow.scalar_logical_not_equal"(%a) {has_int_operand = true, int_operand = 3} : (tensor<4xi32>) -> tensor<4xi1>
  return %0 : tensor<4xi1>
}

// CHECK-LABEL: @scalar_logical_less(
// CHECK: linalg.generic
// CHECK: (%[[IN:.+]]: i32, %{{.+}}: i8):
// CHECK: %[[CONSTANT:.+]] = arith.constant 3 : i32
// CHECK: %[[CMPI:.+]] = arith.cmpi slt, %[[IN]], %[[CONSTANT]]
// CHECK: arith.extui %[[CMPI]] : i1 to i8
func.func @scalar_logical_less(%a: tensor<4xi32>) -> tensor<4xi1> {
  %0 = "oneflow.scalar_logical_less"(%a) {has_int_operand = true, int_operand = 3} : (tensor<4xi32>) -> tensor<4xi1>
  return %0 : tensor<4xi1>
}

// CHECK-LABEL: @scalar_logical_less_equal(
// CHECK: linalg.generic
// CHECK: (%[[IN:.+]]: i32, %{{.+}}: i8):
// CHECK: %[[CONSTANT:.+]] = arith.constant 3 : i32
// CHECK: %[[CMPI:.+]] = arith.cmpi sle, %[[IN]], %[[CONSTANT]]
// CHECK: arith.extui %[[CMPI]] : i1 to i8
func.func @scalar_logical_less_equal(%a: tensor<4xi32>) -> tensor<4xi1> {
  %0 = "oneflow.scalar_logical_less_equal"(%a) {has_int_operand = true, int_operand = 3} : (tensor<4xi32>) -> tensor<4xi1>
  return %0 : tensor<4xi1>
}

// CHECK-LABEL: @scalar_logical_greater(
// CHECK: linalg.generic
// CHECK: (%[[IN:.+]]: i32, %{{.+}}: i8):
// CHECK: %[[CONSTANT:.+]] = arith.constant 3 : i32
// CHECK: %[[CMPI:.+]] = arith.cmpi sgt, %[[IN]], %[[CONSTANT]]
// CHECK: arith.extui %[[CMPI]] : i1 to i8
func.func @scalar_logical_greater(%a: tensor<4xi32>) -> tensor<4xi1> {
  %0 = "oneflow.scalar_logical_greater"(%a) {has_int_operand = true, int_operand = 3} : (tensor<4xi32>) -> tensor<4xi1>
  return %0 : tensor<4xi1>
}

// CHECK-LABEL: @scalar_logical_greater_equal(
// CHECK: linalg.generic
// CHECK: (%[[IN:.+]]: i32, %{{.+}}: i8):
// CHECK: %[[CONSTANT:.+]] = arith.constant 3 : i32
// CHECK: %[[CMPI:.+]] = arith.cmpi sge, %[[IN]], %[[CONSTANT]]
// CHECK: arith.extui %[[CMPI]] : i1 to i8
func.func @scalar_logical_greater_equal(%a: tensor<4xi32>) -> tensor<4xi1> {
  %0 = "oneflow.scalar_logical_greater_equal"(%a) {has_int_operand = true, int_operand = 3} : (tensor<4xi32>) -> tensor<4xi1>
  return %0 : tensor<4xi1>
}

// CHECK-LABEL: @number_is_rounded_to_float16(
// CHECK: linalg.generic
// CHECK: (%[[IN:.+]]: f16, %{{.+}}: i8):
// CHECK: %[[EXTF:.+]] = arith.extf %[[IN]] : f16 to f32
// CHECK: %[[CONSTANT:.+]] = arith.constant 0.0999755859 : f32
// CHECK: %[[CMPF:.+]] = arith.cmpf oeq, %[[EXTF]], %[[CONSTANT]]
// CHECK: arith.extui %[[CMPF]] : i1 to i8
func.func @number_is_rounded_to_float16(%a: tensor<4xf16>) -> tensor<4xi1> {
  %0 = "oneflow.scalar_logical_equal"(%a) {has_float_operand = true, float_operand = 0.1} : (tensor<4xf16>) -> tensor<4xi1>
  return %0 : tensor<4xi1>
}

// CHECK-LABEL: @broadcast_logical_and(
// CHECK: arith.cmpf une
// CHECK: arith.cmpf une
// CHECK: arith.andi
func.func @broadcast_logical_and(%a: tensor<4xf32>, %b: tensor<4xf32>) -> tensor<4xi1> {
  %0 = "oneflow.broadcast_logical_and"(%a, %b) : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xi1>
  return %0 : tensor<4xi1>
}

// CHECK-LABEL: @broadcast_logical_or(
// CHECK: arith.cmpf une
// CHECK: arith.cmpf une
// CHECK: arith.ori
func.func @broadcast_logical_or(%a: tensor<4xf32>, %b: tensor<4xf32>) -> tensor<4xi1> {
  %0 = "oneflow.broadcast_logical_or"(%a, %b) : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xi1>
  return %0 : tensor<4xi1>
}

// CHECK-LABEL: @broadcast_logical_xor(
// CHECK: arith.cmpf une
// CHECK: arith.cmpf une
// CHECK: arith.xori
func.func @broadcast_logical_xor(%a: tensor<4xf32>, %b: tensor<4xf32>) -> tensor<4xi1> {
  %0 = "oneflow.broadcast_logical_xor"(%a, %b) : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xi1>
  return %0 : tensor<4xi1>
}

// CHECK-LABEL: @scalar_logical_and(
// CHECK: arith.constant 3 : i32
// CHECK: arith.cmpi ne
// CHECK: arith.cmpi ne
// CHECK: arith.andi
func.func @scalar_logical_and(%a: tensor<4xi32>) -> tensor<4xi1> {
  %0 = "oneflow.scalar_logical_and"(%a) {has_int_operand = true, int_operand = 3} : (tensor<4xi32>) -> tensor<4xi1>
  return %0 : tensor<4xi1>
}

// CHECK-LABEL: @scalar_logical_or(
// CHECK: arith.constant 3 : i32
// CHECK: arith.cmpi ne
// CHECK: arith.cmpi ne
// CHECK: arith.ori
func.func @scalar_logical_or(%a: tensor<4xi32>) -> tensor<4xi1> {
  %0 = "oneflow.scalar_logical_or"(%a) {has_int_operand = true, int_operand = 3} : (tensor<4xi32>) -> tensor<4xi1>
  return %0 : tensor<4xi1>
}

// CHECK-LABEL: @scalar_logical_xor(
// CHECK: arith.constant 3 : i32
// CHECK: arith.cmpi ne
// CHECK: arith.cmpi ne
// CHECK: arith.xori
func.func @scalar_logical_xor(%a: tensor<4xi32>) -> tensor<4xi1> {
  %0 = "oneflow.scalar_logical_xor"(%a) {has_int_operand = true, int_operand = 3} : (tensor<4xi32>) -> tensor<4xi1>
  return %0 : tensor<4xi1>
}

// CHECK-LABEL: @logical_not(
// CHECK: linalg.generic
// CHECK: (%[[IN:.+]]: f32, %{{.+}}: i8):
// CHECK: %[[CONSTANT:.+]] = arith.constant 0.000000e+00 : f32
// CHECK: %[[CMPF:.+]] = arith.cmpf oeq, %[[IN]], %[[CONSTANT]]
// CHECK: arith.extui %[[CMPF]] : i1 to i8
func.func @logical_not(%a: tensor<4xf32>) -> tensor<4xi1> {
  %0 = "oneflow.logical_not"(%a) : (tensor<4xf32>) -> tensor<4xi1>
  return %0 : tensor<4xi1>
}

// CHECK-LABEL: @isnan(
// CHECK: linalg.generic
// CHECK: (%[[IN:.+]]: f32, %{{.+}}: i8):
// CHECK: %[[CMPF:.+]] = arith.cmpf une, %[[IN]], %[[IN]]
// CHECK: arith.extui %[[CMPF]] : i1 to i8
func.func @isnan(%a: tensor<4xf32>) -> tensor<4xi1> {
  %0 = "oneflow.isnan"(%a) : (tensor<4xf32>) -> tensor<4xi1>
  return %0 : tensor<4xi1>
}

// CHECK-LABEL: @isinf(
// CHECK: linalg.generic
// CHECK: (%[[IN:.+]]: f32, %{{.+}}: i8):
// CHECK: %[[ABSF:.+]] = math.absf %[[IN]]
// CHECK: %[[CONSTANT:.+]] = arith.constant 0x7F800000 : f32
// CHECK: %[[CMPF:.+]] = arith.cmpf oeq, %[[ABSF]], %[[CONSTANT]]
// CHECK: arith.extui %[[CMPF]] : i1 to i8
func.func @isinf(%a: tensor<4xf32>) -> tensor<4xi1> {
  %0 = "oneflow.isinf"(%a) : (tensor<4xf32>) -> tensor<4xi1>
  return %0 : tensor<4xi1>
}

// CHECK-LABEL: @isfinite(
// CHECK: linalg.generic
// CHECK: (%[[IN:.+]]: f32, %{{.+}}: i8):
// CHECK: %[[ABSF:.+]] = math.absf %[[IN]]
// CHECK: %[[CONSTANT:.+]] = arith.constant 0x7F800000 : f32
// CHECK: %[[CMPF:.+]] = arith.cmpf olt, %[[ABSF]], %[[CONSTANT]]
// CHECK: arith.extui %[[CMPF]] : i1 to i8
func.func @isfinite(%a: tensor<4xf32>) -> tensor<4xi1> {
  %0 = "oneflow.isfinite"(%a) : (tensor<4xf32>) -> tensor<4xi1>
  return %0 : tensor<4xi1>
}

// CHECK-LABEL: @not_equal_zero(
// CHECK: linalg.generic
// CHECK: (%[[IN:.+]]: f32, %{{.+}}: f32):
// CHECK: %[[CONSTANT:.+]] = arith.constant 0.000000e+00 : f32
// CHECK: %[[CMPF:.+]] = arith.cmpf une, %[[IN]], %[[CONSTANT]]
// CHECK: arith.uitofp %[[CMPF]] : i1 to f32
func.func @not_equal_zero(%a: tensor<4xf32>) -> tensor<4xf32> {
  %0 = "oneflow.not_equal_zero"(%a) : (tensor<4xf32>) -> tensor<4xf32>
  return %0 : tensor<4xf32>
}

// CHECK-LABEL: @broadcast_isclose_neq_nan(
// CHECK: arith.subf
// CHECK: arith.constant 2.500000e-01
// CHECK: arith.mulf
// CHECK: arith.constant 5.000000e-01
// CHECK: arith.addf
// CHECK: arith.cmpf ole
// CHECK-NOT: arith.cmpf une
func.func @broadcast_isclose_neq_nan(%a: tensor<4xf32>, %b: tensor<4xf32>) -> tensor<4xi1> {
  %0 = "oneflow.broadcast_isclose_neq_nan"(%a, %b) {atol = 0.5, rtol = 0.25} : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xi1>
  return %0 : tensor<4xi1>
}

// CHECK-LABEL: @broadcast_isclose_eq_nan(
// CHECK: arith.cmpf ole
// CHECK: arith.cmpf une
// CHECK: arith.cmpf une
// CHECK: arith.andi
// CHECK: arith.ori
func.func @broadcast_isclose_eq_nan(%a: tensor<4xf32>, %b: tensor<4xf32>) -> tensor<4xi1> {
  %0 = "oneflow.broadcast_isclose_eq_nan"(%a, %b) : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xi1>
  return %0 : tensor<4xi1>
}
