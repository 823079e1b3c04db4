// RUN: %opt --lower-to-linalg --target vulkan | %reparse | FileCheck %s --check-prefixes=CHECK,SPIRV
// RUN: %opt --lower-to-linalg --target metal | %reparse | FileCheck %s --check-prefixes=CHECK,SPIRV
// RUN: %opt --lower-to-linalg --target cuda | %reparse | FileCheck %s

// Fused, one thread would read the sums before another has written them.
// CHECK-LABEL: @reduction_then_broadcast(
// SPIRV: %[[SUM:.+]] = linalg.generic {{.*}}"reduction"
// SPIRV: util.optimization_barrier %[[SUM]]
// CHECK: arith.mulf
func.func @reduction_then_broadcast(%a: tensor<4x30xf32>) -> tensor<4x30xf32> {
  %0 = "oneflow.reduce_sum"(%a) {axis = [0], keepdims = true} : (tensor<4x30xf32>) -> tensor<1x30xf32>
  %1 = "oneflow.broadcast_mul"(%a, %0) : (tensor<4x30xf32>, tensor<1x30xf32>) -> tensor<4x30xf32>
  return %1 : tensor<4x30xf32>
}

// CHECK-LABEL: @cast_then_reduction(
// CHECK: arith.extf
// SPIRV: %[[WIDE:.+]] = util.optimization_barrier
// SPIRV: linalg.generic {{.*}}"reduction"{{.*}} ins(%[[WIDE]] :
func.func @cast_then_reduction(%a: tensor<12x5xf32>) -> tensor<5xf64> {
  %0 = "oneflow.cast"(%a) {dtype = f64} : (tensor<12x5xf32>) -> tensor<12x5xf64>
  %1 = "oneflow.reduce_sum"(%0) {axis = [0]} : (tensor<12x5xf64>) -> tensor<5xf64>
  return %1 : tensor<5xf64>
}

// CHECK-LABEL: @widening_then_narrowing(
// CHECK: arith.extsi
// SPIRV: util.optimization_barrier {{.*}}xi64>
// CHECK: arith.trunci
func.func @widening_then_narrowing(%a: tensor<5xi32>) -> tensor<5xi8> {
  %0 = "oneflow.cast"(%a) {dtype = i64} : (tensor<5xi32>) -> tensor<5xi64>
  %1 = "oneflow.cast"(%0) {dtype = i8} : (tensor<5xi64>) -> tensor<5xi8>
  return %1 : tensor<5xi8>
}

// CHECK-LABEL: @log1p_by_series(
// CHECK-NOT: math.log1p
// CHECK: arith.divf
// CHECK: math.log %
// CHECK: arith.select
func.func @log1p_by_series(%a: tensor<4xf32>) -> tensor<4xf32> {
  %0 = "oneflow.log1p"(%a) : (tensor<4xf32>) -> tensor<4xf32>
  return %0 : tensor<4xf32>
}

// CHECK-LABEL: @fmod_by_long_division(
// CHECK-NOT: arith.remf
// CHECK: scf.for
// CHECK: arith.remsi {{.*}} : i64
func.func @fmod_by_long_division(%a: tensor<4xf32>, %b: tensor<4xf32>) -> tensor<4xf32> {
  %0 = "oneflow.broadcast_fmod"(%a, %b) : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32>
  return %0 : tensor<4xf32>
}

// CHECK-LABEL: @bytes_are_divided_as_floats(
// CHECK: arith.divf
func.func @bytes_are_divided_as_floats(%a: tensor<4xui8>, %b: tensor<4xui8>) -> tensor<4xui8> {
  %0 = "oneflow.floordiv"(%a, %b) : (tensor<4xui8>, tensor<4xui8>) -> tensor<4xui8>
  return %0 : tensor<4xui8>
}
