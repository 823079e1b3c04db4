// RUN: %opt --lower-to-linalg | %reparse | FileCheck %s

// CHECK-LABEL: @rsqrt(
// CHECK: linalg.generic
// CHECK: (%[[IN:.+]]: f32, %{{.+}}: f32):
// CHECK: %[[SQRT:.+]] = math.sqrt %[[IN]]
// CHECK: %[[CONSTANT:.+]] = arith.constant 1.000000e+00 : f32
// CHECK: arith.divf %[[CONSTANT]], %[[SQRT]]
func.func @rsqrt(%a: tensor<4xf32>) -> tensor<4xf32> {
  %0 = "oneflow.rsqrt"(%a) : (tensor<4xf32>) -> tensor<4xf32>
  return %0 : tensor<4xf32>
}

// CHECK-LABEL: @sqrt(
// CHECK: linalg.generic
// CHECK: (%[[IN:.+]]: f32, %{{.+}}: f32):
// CHECK: math.sqrt %[[IN]]
func.func @sqrt(%a: tensor<4xf32>) -> tensor<4xf32> {
  %0 = "oneflow.sqrt"(%a) : (tensor<4xf32>) -> tensor<4xf32>
  return %0 : tensor<4xf32>
}

// CHECK-LABEL: @square(
// CHECK: linalg.generic
// CHECK: (%[[IN:.+]]: f32, %{{.+}}: f32):
// CHECK: arith.mulf %[[IN]], %[[IN]]
func.func @square(%a: tensor<4xf32>) -> tensor<4xf32> {
  %0 = "oneflow.square"(%a) : (tensor<4xf32>) -> tensor<4xf32>
  return %0 : tensor<4xf32>
}

// CHECK-LABEL: @pow(
// CHECK-NOT: math.powf
// CHECK: arith.extf {{.*}} : f32 to f64
// CHECK: arith.bitcast
// CHECK: arith.truncf {{.*}} : f64 to f32
// CHECK: arith.negf
// CHECK-NOT: math.powf
func.func @pow(%a: tensor<4xf32>, %b: tensor<4xf32>) -> tensor<4xf32> {
  %0 = "oneflow.pow"(%a, %b) : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32>
  return %0 : tensor<4xf32>
}

// CHECK-LABEL: @broadcast_pow(
// CHECK: linalg.generic {{.*}}(d0){{.*}}(d1){{.*}}(d0, d1)
// CHECK: arith.truncf {{.*}} : f64 to f32
func.func @broadcast_pow(%a: tensor<2x1xf32>, %b: tensor<4xf32>) -> tensor<2x4xf32> {
  %0 = "oneflow.broadcast_pow"(%a, %b) : (tensor<2x1xf32>, tensor<4xf32>) -> tensor<2x4xf32>
  return %0 : tensor<2x4xf32>
}

// CHECK-LABEL: @scalar_pow_multiplies(
// CHECK: linalg.generic
// CHECK: (%[[IN:.+]]: f32, %{{.+}}: f32):
// CHECK: %[[MULF:.+]] = arith.mulf %[[IN]], %[[IN]]
// CHECK: arith.mulf %[[MULF]], %[[IN]]
func.func @scalar_pow_multiplies(%a: tensor<4xf32>) -> tensor<4xf32> {
  %0 = "oneflow.scalar_pow"(%a) {has_int_operand = true, int_operand = 3} : (tensor<4xf32>) -> tensor<4xf32>
  return %0 : tensor<4xf32>
}

// CHECK-LABEL: @scalar_pow_takes_a_root(
// CHECK: math.sqrt
// CHECK-NOT: f64
func.func @scalar_pow_takes_a_root(%a: tensor<4xf32>) -> tensor<4xf32> {
  %0 = "oneflow.scalar_pow"(%a) {has_float_operand = true, float_operand = 0.5} : (tensor<4xf32>) -> tensor<4xf32>
  return %0 : tensor<4xf32>
}

// CHECK-LABEL: @scalar_reverse_pow(
// CHECK: %[[BASE:.+]] = arith.constant 3 : i32
// CHECK: arith.muli %[[BASE]], %[[BASE]]
func.func @scalar_reverse_pow(%a: tensor<4xi32>) -> tensor<4xi32> {
  %0 = "oneflow.scalar_reverse_pow"(%a) {has_int_operand = true, int_operand = 3} : (tensor<4xi32>) -> tensor<4xi32>
  return %0 : tensor<4xi32>
}
