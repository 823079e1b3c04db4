// RUN: %opt --lower-to-linalg | %reparse | FileCheck %s

// CHECK-LABEL: @exp(
// CHECK: linalg.generic
// CHECK: (%[[IN:.+]]: f32, %{{.+}}: f32):
// CHECK: %[[LIFTED:.+]] = arith.addf %[[IN]]
// CHECK: %[[NORMAL:.+]] = arith.select %{{.+}}, %[[LIFTED]], %[[IN]]
// CHECK: math.exp %[[NORMAL]]
func.func @exp(%a: tensor<4xf32>) -> tensor<4xf32> {
  %0 = "oneflow.exp"(%a) : (tensor<4xf32>) -> tensor<4xf32>
  return %0 : tensor<4xf32>
}

// CHECK-LABEL: @expm1(
// CHECK: linalg.generic
// CHECK: (%[[IN:.+]]: f32, %{{.+}}: f32):
// CHECK: math.expm1 %[[IN]]
func.func @expm1(%a: tensor<4xf32>) -> tensor<4xf32> {
  %0 = "oneflow.expm1"(%a) : (tensor<4xf32>) -> tensor<4xf32>
  return %0 : tensor<4xf32>
}

// CHECK-LABEL: @log(
// CHECK: linalg.generic
// CHECK: (%[[IN:.+]]: f32, %{{.+}}: f32):
// CHECK: %[[LIFTED:.+]] = arith.mulf %[[IN]]
// CHECK: %[[NORMAL:.+]] = arith.select %{{.+}}, %[[LIFTED]], %[[IN]]
// CHECK: math.log %[[NORMAL]]
func.func @log(%a: tensor<4xf32>) -> tensor<4xf32> {
  %0 = "oneflow.log"(%a) : (tensor<4xf32>) -> tensor<4xf32>
  return %0 : tensor<4xf32>
}

// CHECK-LABEL: @log2(
// CHECK: linalg.generic
// CHECK: (%[[IN:.+]]: f32, %{{.+}}: f32):
// CHECK: %[[LIFTED:.+]] = arith.mulf %[[IN]]
// CHECK: %[[NORMAL:.+]] = arith.select %{{.+}}, %[[LIFTED]], %[[IN]]
// CHECK: math.log2 %[[NORMAL]]
func.func @log2(%a: tensor<4xf32>) -> tensor<4xf32> {
  %0 = "oneflow.log2"(%a) : (tensor<4xf32>) -> tensor<4xf32>
  return %0 : tensor<4xf32>
}

// CHECK-LABEL: @log1p(
// CHECK: linalg.generic
// CHECK: (%[[IN:.+]]: f32, %{{.+}}: f32):
// CHECK: math.log1p %[[IN]]
func.func @log1p(%a: tensor<4xf32>) -> tensor<4xf32> {
  %0 = "oneflow.log1p"(%a) : (tensor<4xf32>) -> tensor<4xf32>
  return %0 : tensor<4xf32>
}

// CHECK-LABEL: @exp_in_float64(
// CHECK-NOT: math.exp
// CHECK: math.floor
// CHECK: arith.shli
// CHECK: arith.bitcast {{.*}} : i64 to f64
// CHECK-NOT: math.exp
func.func @exp_in_float64(%a: tensor<4xf64>) -> tensor<4xf64> {
  %0 = "oneflow.exp"(%a) : (tensor<4xf64>) -> tensor<4xf64>
  return %0 : tensor<4xf64>
}

// CHECK-LABEL: @log_in_float64(
// CHECK-NOT: math.log
// CHECK: arith.bitcast {{.*}} : f64 to i64
// CHECK: arith.divf
// CHECK-NOT: math.log
func.func @log_in_float64(%a: tensor<4xf64>) -> tensor<4xf64> {
  %0 = "oneflow.log"(%a) : (tensor<4xf64>) -> tensor<4xf64>
  return %0 : tensor<4xf64>
}

// CHECK-LABEL: @log10(
// CHECK: arith.extf {{.*}} : f32 to f64
// CHECK: arith.constant 2.302585{{[0-9]*}} : f64
// CHECK: math.roundeven
// CHECK: arith.truncf
func.func @log10(%a: tensor<4xf32>) -> tensor<4xf32> {
  %0 = "oneflow.log10"(%a) : (tensor<4xf32>) -> tensor<4xf32>
  return %0 : tensor<4xf32>
}

// CHECK-LABEL: @sinh(
// CHECK: math.absf
// CHECK: arith.constant 5.000000e-01
// CHECK: math.expm1
// CHECK: math.copysign
func.func @sinh(%a: tensor<4xf32>) -> tensor<4xf32> {
  %0 = "oneflow.sinh"(%a) : (tensor<4xf32>) -> tensor<4xf32>
  return %0 : tensor<4xf32>
}

// CHECK-LABEL: @cosh(
// CHECK: math.absf
// CHECK: arith.constant 5.000000e-01
// CHECK: math.exp
// CHECK: arith.divf
// CHECK: arith.addf
func.func @cosh(%a: tensor<4xf32>) -> tensor<4xf32> {
  %0 = "oneflow.cosh"(%a) : (tensor<4xf32>) -> tensor<4xf32>
  return %0 : tensor<4xf32>
}

// CHECK-LABEL: @asinh(
// CHECK: math.absf
// CHECK: math.sqrt
// CHECK: math.log1p
// CHECK: arith.constant 0.693147{{[0-9]*}}
// CHECK: math.copysign
func.func @asinh(%a: tensor<4xf32>) -> tensor<4xf32> {
  %0 = "oneflow.asinh"(%a) : (tensor<4xf32>) -> tensor<4xf32>
  return %0 : tensor<4xf32>
}

// CHECK-LABEL: @acosh(
// CHECK: math.sqrt
// CHECK: math.log1p
// CHECK: arith.constant 0.693147{{[0-9]*}}
// CHECK: arith.constant 0x7FC00000
func.func @acosh(%a: tensor<4xf32>) -> tensor<4xf32> {
  %0 = "oneflow.acosh"(%a) : (tensor<4xf32>) -> tensor<4xf32>
  return %0 : tensor<4xf32>
}

// CHECK-LABEL: @atanh(
// CHECK: linalg.generic
// CHECK: (%[[IN:.+]]: f32, %{{.+}}: f32):
// CHECK: %[[ABSF:.+]] = math.absf %[[IN]]
// CHECK: %[[CONSTANT:.+]] = arith.constant 2.000000e+00 : f32
// CHECK: %[[MULF:.+]] = arith.mulf %[[ABSF]], %[[CONSTANT]]
// CHECK: %[[CONSTANT2:.+]] = arith.constant 1.000000e+00 : f32
// CHECK: %[[SUBF:.+]] = arith.subf %[[CONSTANT2]], %[[ABSF]]
// CHECK: %[[DIVF:.+]] = arith.divf %[[MULF]], %[[SUBF]]
// CHECK: %[[LOG1P:.+]] = math.log1p %[[DIVF]]
// CHECK: %[[CONSTANT3:.+]] = arith.constant 5.000000e-01 : f32
// CHECK: %[[MULF2:.+]] = arith.mulf %[[LOG1P]], %[[CONSTANT3]]
// CHECK: math.copysign %[[MULF2]], %[[IN]]
func.func @atanh(%a: tensor<4xf32>) -> tensor<4xf32> {
  %0 = "oneflow.atanh"(%a) : (tensor<4xf32>) -> tensor<4xf32>
  return %0 : tensor<4xf32>
}
