// RUN: %opt --lower-to-linalg | %reparse | FileCheck %s

// CHECK-LABEL: @erf(
// CHECK: linalg.generic
// CHECK: (%[[IN:.+]]: f32, %{{.+}}: f32):
// CHECK: math.erf %[[IN]]
func.func @erf(%a: tensor<4xf32>) -> tensor<4xf32> {
  %0 = "oneflow.erf"(%a) : (tensor<4xf32>) -> tensor<4xf32>
  return %0 : tensor<4xf32>
}

// CHECK-LABEL: @erf_in_float64(
// CHECK-NOT: math.erf
// CHECK: math.copysign
// CHECK-NOT: math.erf
func.func @erf_in_float64(%a: tensor<4xf64>) -> tensor<4xf64> {
  %0 = "oneflow.erf"(%a) : (tensor<4xf64>) -> tensor<4xf64>
  return %0 : tensor<4xf64>
}

// CHECK-LABEL: @erfc(
// CHECK-NOT: math.erfc
// CHECK: arith.divf
// CHECK: math.exp
// CHECK: arith.constant 2.000000e+00
// CHECK: arith.subf
func.func @erfc(%a: tensor<4xf32>) -> tensor<4xf32> {
  %0 = "oneflow.erfc"(%a) : (tensor<4xf32>) -> tensor<4xf32>
  return %0 : tensor<4xf32>
}

// CHECK-LABEL: @erfinv(
// CHECK: math.log1p
// CHECK: math.sqrt
// CHECK: math.erf
// CHECK: arith.constant 0.886226{{[0-9]*}}
// CHECK: math.copysign
func.func @erfinv(%a: tensor<4xf32>) -> tensor<4xf32> {
  %0 = "oneflow.erfinv"(%a) : (tensor<4xf32>) -> tensor<4xf32>
  return %0 : tensor<4xf32>
}

// CHECK-LABEL: @lgamma(
// CHECK: arith.extf {{.*}} : f32 to f64
// CHECK: arith.constant -0.577215{{[0-9]*}}
// CHECK: math.roundeven
// CHECK: arith.truncf {{.*}} : f64 to f32
func.func @lgamma(%a: tensor<4xf32>) -> tensor<4xf32> {
  %0 = "oneflow.lgamma"(%a) : (tensor<4xf32>) -> tensor<4xf32>
  return %0 : tensor<4xf32>
}
