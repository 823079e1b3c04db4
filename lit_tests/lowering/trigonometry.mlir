// RUN: %opt --lower-to-linalg | %reparse | FileCheck %s

// CHECK-LABEL: @sin(
// CHECK-NOT: math.{{sin|cos|tan}}
// CHECK: arith.extf {{.*}} : f32 to f64
// CHECK: math.floor
// CHECK: arith.constant 1.57079{{[0-9]*}} : f64
// CHECK: arith.truncf
// CHECK: arith.constant -0.166666{{[0-9]*}} : f32
func.func @sin(%a: tensor<4xf32>) -> tensor<4xf32> {
  %0 = "oneflow.sin"(%a) : (tensor<4xf32>) -> tensor<4xf32>
  return %0 : tensor<4xf32>
}

// CHECK-LABEL: @cos(
// CHECK-NOT: math.{{sin|cos|tan}}
// CHECK: arith.extf {{.*}} : f32 to f64
// CHECK: math.floor
// CHECK: arith.constant 1.57079{{[0-9]*}} : f64
// CHECK: arith.truncf
// CHECK: arith.constant -5.000000e-01 : f32
func.func @cos(%a: tensor<4xf32>) -> tensor<4xf32> {
  %0 = "oneflow.cos"(%a) : (tensor<4xf32>) -> tensor<4xf32>
  return %0 : tensor<4xf32>
}

// CHECK-LABEL: @tan(
// CHECK-NOT: math.{{sin|cos|tan}}
// CHECK: arith.extf {{.*}} : f32 to f64
// CHECK: math.floor
// CHECK: arith.constant 1.57079{{[0-9]*}} : f64
// CHECK: arith.truncf
// CHECK: arith.divf
func.func @tan(%a: tensor<4xf32>) -> tensor<4xf32> {
  %0 = "oneflow.tan"(%a) : (tensor<4xf32>) -> tensor<4xf32>
  return %0 : tensor<4xf32>
}

// CHECK-LABEL: @sin_in_float64(
// CHECK: arith.bitcast
// CHECK-NOT: arith.mului_extended
// CHECK: arith.muli
// CHECK-NOT: arith.mului_extended
// CHECK: arith.constant 0.785398{{[0-9]*}} : f64
func.func @sin_in_float64(%a: tensor<4xf64>) -> tensor<4xf64> {
  %0 = "oneflow.sin"(%a) : (tensor<4xf64>) -> tensor<4xf64>
  return %0 : tensor<4xf64>
}

// CHECK-LABEL: @asin(
// CHECK: ^bb0(%[[X:.+]]: f32,
// CHECK: math.sqrt
// CHECK: arith.divf
// CHECK: math.copysign %{{.+}}, %[[X]]
func.func @asin(%a: tensor<4xf32>) -> tensor<4xf32> {
  %0 = "oneflow.asin"(%a) : (tensor<4xf32>) -> tensor<4xf32>
  return %0 : tensor<4xf32>
}

// CHECK-LABEL: @acos(
// CHECK: %[[RISE:.+]] = math.sqrt
// CHECK: arith.divf
// CHECK: arith.constant 3.14159{{[0-9]*}}
// CHECK: math.copysign %{{.+}}, %[[RISE]]
func.func @acos(%a: tensor<4xf32>) -> tensor<4xf32> {
  %0 = "oneflow.acos"(%a) : (tensor<4xf32>) -> tensor<4xf32>
  return %0 : tensor<4xf32>
}

// CHECK-LABEL: @atan(
// CHECK: arith.minimumf
// CHECK: arith.maximumf
// CHECK: arith.divf
// CHECK: arith.constant 1.57079{{[0-9]*}}
func.func @atan(%a: tensor<4xf32>) -> tensor<4xf32> {
  %0 = "oneflow.atan"(%a) : (tensor<4xf32>) -> tensor<4xf32>
  return %0 : tensor<4xf32>
}

// CHECK-LABEL: @atan2(
// CHECK: ^bb0(%[[RISE:.+]]: f32, %[[ACROSS:.+]]: f32, %{{.+}}: f32)
// CHECK: arith.divf
// CHECK: math.copysign %{{.+}}, %[[ACROSS]]
// CHECK: arith.constant 3.14159{{[0-9]*}}
// CHECK: math.copysign %{{.+}}, %[[RISE]]
func.func @atan2(%a: tensor<4xf32>, %b: tensor<4xf32>) -> tensor<4xf32> {
  %0 = "oneflow.atan2"(%a, %b) : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32>
  return %0 : tensor<4xf32>
}
