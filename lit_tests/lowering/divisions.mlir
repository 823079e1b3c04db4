// RUN: %opt --lower-to-linalg | %reparse | FileCheck %s

// CHECK-LABEL: @broadcast_div(
// CHECK: linalg.generic
// CHECK: (%[[IN:.+]]: f32, %[[IN2:.+]]: f32, %{{.+}}: f32):
// CHECK: arith.divf %[[IN]], %[[IN2]]
func.func @broadcast_div(%a: tensor<4xf32>, %b: tensor<4xf32>) -> tensor<4xf32> {
  %0 = "oneflow.broadcast_div"(%a, %b) : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32>
  return %0 : tensor<4xf32>
}

// CHECK-LABEL: @broadcast_div_signed(
// CHECK: cf.assert {{.*}}integer division by zero
// CHECK: %[[SAFE:.+]] = arith.select
// CHECK: arith.divsi %{{.+}}, %[[SAFE]]
// CHECK: arith.constant -1 : i32
// CHECK: arith.select
func.func @broadcast_div_signed(%a: tensor<4xi32>, %b: tensor<4xi32>) -> tensor<4xi32> {
  %0 = "oneflow.broadcast_div"(%a, %b) : (tensor<4xi32>, tensor<4xi32>) -> tensor<4xi32>
  return %0 : tensor<4xi32>
}

// CHECK-LABEL: @broadcast_div_unsigned(
// CHECK: cf.assert {{.*}}integer division by zero
// CHECK: %[[SAFE:.+]] = arith.select
// CHECK: arith.divui %{{.+}}, %[[SAFE]]
func.func @broadcast_div_unsigned(%a: tensor<4xui8>, %b: tensor<4xui8>) -> tensor<4xui8> {
  %0 = "oneflow.broadcast_div"(%a, %b) : (tensor<4xui8>, tensor<4xui8>) -> tensor<4xui8>
  return %0 : tensor<4xui8>
}

// CHECK-LABEL: @floordiv(
// CHECK: linalg.generic
// CHECK: (%[[IN:.+]]: f32, %[[IN2:.+]]: f32, %{{.+}}: f32):
// CHECK: %[[DIVF:.+]] = arith.divf %[[IN]], %[[IN2]]
// CHECK: math.floor %[[DIVF]]
func.func @floordiv(%a: tensor<4xf32>, %b: tensor<4xf32>) -> tensor<4xf32> {
  %0 = "oneflow.floordiv"(%a, %b) : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32>
  return %0 : tensor<4xf32>
}

// CHECK-LABEL: @truncdiv(
// CHECK: linalg.generic
// CHECK: (%[[IN:.+]]: f32, %[[IN2:.+]]: f32, %{{.+}}: f32):
// CHECK: %[[DIVF:.+]] = arith.divf %[[IN]], %[[IN2]]
// CHECK: math.trunc %[[DIVF]]
func.func @truncdiv(%a: tensor<4xf32>, %b: tensor<4xf32>) -> tensor<4xf32> {
  %0 = "oneflow.truncdiv"(%a, %b) : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32>
  return %0 : tensor<4xf32>
}

// CHECK-LABEL: @broadcast_fmod(
// CHECK: linalg.generic
// CHECK: (%[[IN:.+]]: f32, %[[IN2:.+]]: f32, %{{.+}}: f32):
// CHECK: arith.remf %[[IN]], %[[IN2]]
func.func @broadcast_fmod(%a: tensor<4xf32>, %b: tensor<4xf32>) -> tensor<4xf32> {
  %0 = "oneflow.broadcast_fmod"(%a, %b) : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32>
  return %0 : tensor<4xf32>
}

// CHECK-LABEL: @floordiv_rounds_int64_as_float64(
// CHECK: cf.assert {{.*}}integer division by zero
// CHECK: arith.divsi
// CHECK: arith.sitofp {{.*}} : i64 to f64
// CHECK: arith.fptosi {{.*}} : f64 to i64
func.func @floordiv_rounds_int64_as_float64(%a: tensor<4xi64>, %b: tensor<4xi64>) -> tensor<4xi64> {
  %0 = "oneflow.floordiv"(%a, %b) : (tensor<4xi64>, tensor<4xi64>) -> tensor<4xi64>
  return %0 : tensor<4xi64>
}

// CHECK-LABEL: @broadcast_fmod_signed(
// CHECK: cf.assert {{.*}}integer division by zero
// CHECK: %[[SAFE:.+]] = arith.select
// CHECK: arith.remsi %{{.+}}, %[[SAFE]]
func.func @broadcast_fmod_signed(%a: tensor<4xi32>, %b: tensor<4xi32>) -> tensor<4xi32> {
  %0 = "oneflow.broadcast_fmod"(%a, %b) : (tensor<4xi32>, tensor<4xi32>) -> tensor<4xi32>
  return %0 : tensor<4xi32>
}

// CHECK-LABEL: @broadcast_fmod_by_long_division(
// CHECK-NOT: arith.remf
// CHECK: scf.for
// CHECK: arith.shli
// CHECK: arith.remsi
// CHECK-NOT: arith.remf
func.func @broadcast_fmod_by_long_division(%a: tensor<4xf64>, %b: tensor<4xf64>) -> tensor<4xf64> {
  %0 = "oneflow.broadcast_fmod"(%a, %b) : (tensor<4xf64>, tensor<4xf64>) -> tensor<4xf64>
  return %0 : tensor<4xf64>
}

// CHECK-LABEL: @scalar_div(
// CHECK: linalg.generic
// CHECK: (%[[IN:.+]]: f32, %{{.+}}: f32):
// CHECK: %[[CONSTANT:.+]] = arith.constant 3.000000e+00 : f32
// CHECK: arith.divf %[[IN]], %[[CONSTANT]]
func.func @scalar_div(%a: tensor<4xf32>) -> tensor<4xf32> {
  %0 = "oneflow.scalar_div"(%a) {has_int_operand = true, int_operand = 3} : (tensor<4xf32>) -> tensor<4xf32>
  return %0 : tensor<4xf32>
}

// CHECK-LABEL: @scalar_floordiv(
// CHECK: linalg.generic
// CHECK: (%[[IN:.+]]: f32, %{{.+}}: f32):
// CHECK: %[[CONSTANT:.+]] = arith.constant 3.000000e+00 : f32
// CHECK: %[[DIVF:.+]] = arith.divf %[[IN]], %[[CONSTANT]]
// CHECK: math.floor %[[DIVF]]
func.func @scalar_floordiv(%a: tensor<4xf32>) -> tensor<4xf32> {
  %0 = "oneflow.scalar_floordiv"(%a) {has_int_operand = true, int_operand = 3} : (tensor<4xf32>) -> tensor<4xf32>
  return %0 : tensor<4xf32>
}

// CHECK-LABEL: @scalar_truncdiv(
// CHECK: linalg.generic
// CHECK: (%[[IN:.+]]: f32, %{{.+}}: f32):
// CHECK: %[[CONSTANT:.+]] = arith.constant 3.000000e+00 : f32
// CHECK: %[[DIVF:.+]] = arith.divf %[[IN]], %[[CONSTANT]]
// CHECK: math.trunc %[[DIVF]]
func.func @scalar_truncdiv(%a: tensor<4xf32>) -> tensor<4xf32> {
  %0 = "oneflow.scalar_truncdiv"(%a) {has_int_operand = true, int_operand = 3} : (tensor<4xf32>) -> tensor<4xf32>
  return %0 : tensor<4xf32>
}

// CHECK-LABEL: @scalar_fmod(
// CHECK: linalg.generic
// CHECK: (%[[IN:.+]]: f32, %{{.+}}: f32):
// CHECK: %[[CONSTANT:.+]] = arith.constant 2.500000e+00 : f32
// CHECK: arith.remf %[[IN]], %[[CONSTANT]]
func.func @scalar_fmod(%a: tensor<4xf32>) -> tensor<4xf32> {
  %0 = "oneflow.scalar_fmod"(%a) {has_float_operand = true, float_operand = 2.5} : (tensor<4xf32>) -> tensor<4xf32>
  return %0 : tensor<4xf32>
}

// CHECK-LABEL: @known_divisor_needs_no_guard(
// CHECK-NOT: cf.assert
// CHECK: arith.divsi
func.func @known_divisor_needs_no_guard(%a: tensor<4xi64>) -> tensor<4xi64> {
  %0 = "oneflow.scalar_floordiv"(%a) {has_int_operand = true, int_operand = 3} : (tensor<4xi64>) -> tensor<4xi64>
  return %0 : tensor<4xi64>
}

// CHECK-LABEL: @xdivy(
// CHECK: linalg.generic
// CHECK: (%[[IN:.+]]: f32, %[[IN2:.+]]: f32, %{{.+}}: f32):
// CHECK: %[[CONSTANT:.+]] = arith.constant 0.000000e+00 : f32
// CHECK: %[[CMPF:.+]] = arith.cmpf oeq, %[[IN]], %[[CONSTANT]]
// CHECK: %[[DIVF:.+]] = arith.divf %[[IN]], %[[IN2]]
// CHECK: %[[CONSTANT2:.+]] = arith.constant 0.000000e+00 : f32
// CHECK: arith.select %[[CMPF]], %[[CONSTANT2]], %[[DIVF]]
func.func @xdivy(%a: tensor<4xf32>, %b: tensor<4xf32>) -> tensor<4xf32> {
  %0 = "oneflow.xdivy"(%a, %b) : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32>
  return %0 : tensor<4xf32>
}

// CHECK-LABEL: @reciprocal(
// CHECK: linalg.generic
// CHECK: (%[[IN:.+]]: f32, %{{.+}}: f32):
// CHECK: %[[CONSTANT:.+]] = arith.constant 1.000000e+00 : f32
// CHECK: arith.divf %[[CONSTANT]], %[[IN]]
func.func @reciprocal(%a: tensor<4xf32>) -> tensor<4xf32> {
  %0 = "oneflow.reciprocal"(%a) : (tensor<4xf32>) -> tensor<4xf32>
  return %0 : tensor<4xf32>
}

// CHECK-LABEL: @reciprocal_no_nan(
// CHECK: linalg.generic
// CHECK: (%[[IN:.+]]: f32, %{{.+}}: f32):
// CHECK: %[[CONSTANT:.+]] = arith.constant 0.000000e+00 : f32
// CHECK: %[[CMPF:.+]] = arith.cmpf oeq, %[[IN]], %[[CONSTANT]]
// CHECK: %[[CONSTANT2:.+]] = arith.constant 1.000000e+00 : f32
// CHECK: %[[DIVF:.+]] = arith.divf %[[CONSTANT2]], %[[IN]]
// CHECK: %[[CONSTANT3:.+]] = arith.constant 0.000000e+00 : f32
// CHECK: arith.select %[[CMPF]], %[[CONSTANT3]], %[[DIVF]]
func.func @reciprocal_no_nan(%a: tensor<4xf32>) -> tensor<4xf32> {
  %0 = "oneflow.reciprocal_no_nan"(%a) : (tensor<4xf32>) -> tensor<4xf32>
  return %0 : tensor<4xf32>
}
