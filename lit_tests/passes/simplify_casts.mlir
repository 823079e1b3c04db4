// RUN: %opt --simplify-casts | %reparse | FileCheck %s

// CHECK-LABEL: @same_dtype(
// CHECK-NEXT: return %arg0
func.func @same_dtype(%x: tensor<4xf32>) -> tensor<4xf32> {
  %0 = "oneflow.cast"(%x) {dtype = f32} : (tensor<4xf32>) -> tensor<4xf32>
  %1 = "oneflow.identity"(%0) : (tensor<4xf32>) -> tensor<4xf32>
  return %1 : tensor<4xf32>
}

// CHECK-LABEL: @lossless_round_trip(
// CHECK-NEXT: return %arg0
func.func @lossless_round_trip(%x: tensor<4xf32>) -> tensor<4xf32> {
  %0 = "oneflow.cast"(%x) {dtype = f64} : (tensor<4xf32>) -> tensor<4xf64>
  %1 = "oneflow.cast"(%0) {dtype = f32} : (tensor<4xf64>) -> tensor<4xf32>
  return %1 : tensor<4xf32>
}

// CHECK-LABEL: @lossless_step(
// CHECK-NEXT: "oneflow.cast"(%arg0) {dtype = f32}
func.func @lossless_step(%x: tensor<4xui8>) -> tensor<4xf32> {
  %0 = "oneflow.cast"(%x) {dtype = i32} : (tensor<4xui8>) -> tensor<4xi32>
  %1 = "oneflow.cast"(%0) {dtype = f32} : (tensor<4xi32>) -> tensor<4xf32>
  return %1 : tensor<4xf32>
}

// CHECK-LABEL: @rounding_stays(
// CHECK-COUNT-2: "oneflow.cast"
func.func @rounding_stays(%x: tensor<4xf32>) -> tensor<4xf32> {
  %0 = "oneflow.cast"(%x) {dtype = f16} : (tensor<4xf32>) -> tensor<4xf16>
  %1 = "oneflow.cast"(%0) {dtype = f32} : (tensor<4xf16>) -> tensor<4xf32>
  return %1 : tensor<4xf32>
}

// CHECK-LABEL: @int64_through_float64_stays(
// CHECK-COUNT-2: "oneflow.cast"
func.func @int64_through_float64_stays(%x: tensor<4xi64>) -> tensor<4xi64> {
  %0 = "oneflow.cast"(%x) {dtype = f64} : (tensor<4xi64>) -> tensor<4xf64>
  %1 = "oneflow.cast"(%0) {dtype = i64} : (tensor<4xf64>) -> tensor<4xi64>
  return %1 : tensor<4xi64>
}

// CHECK-LABEL: @change_of_sign_stays(
// CHECK-COUNT-2: "oneflow.cast"
func.func @change_of_sign_stays(%x: tensor<4xi8>) -> tensor<4xi32> {
  %0 = "oneflow.cast"(%x) {dtype = ui8} : (tensor<4xi8>) -> tensor<4xui8>
  %1 = "oneflow.cast"(%0) {dtype = i32} : (tensor<4xui8>) -> tensor<4xi32>
  return %1 : tensor<4xi32>
}
