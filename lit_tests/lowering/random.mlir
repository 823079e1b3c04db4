// RUN: %opt --lower-to-linalg | %reparse | FileCheck %s

// A mask is one flat loop over 32-bit words, and is stored as bytes before anything reads it.
// CHECK-LABEL: @random_mask(
// CHECK: %[[MASK:.+]] = linalg.generic
// CHECK-SAME: tensor<12xi8>
// CHECK-COUNT-20: arith.shli %{{.+}} : i32
// CHECK: arith.constant 4194304 : i32
// CHECK: arith.cmpi sge
// CHECK: util.optimization_barrier %[[MASK]]
func.func @random_mask(%key: tensor<i64>) -> tensor<3x4xi1> {
  %0 = "oneflow.random_mask"(%key) {shape = [3, 4], rate = 0.25} : (tensor<i64>) -> tensor<3x4xi1>
  return %0 : tensor<3x4xi1>
}

// CHECK-LABEL: @random_uniform(
// CHECK: arith.sitofp %{{.+}} : i32 to f32
// CHECK: arith.constant 5.96046448E-8 : f32
func.func @random_uniform(%key: tensor<i64>) -> tensor<5xf32> {
  %0 = "oneflow.random_uniform"(%key) {shape = [5], dtype = f32} : (tensor<i64>) -> tensor<5xf32>
  return %0 : tensor<5xf32>
}

// CHECK-LABEL: @random_integers(
// CHECK: arith.constant 2147483647 : i64
// CHECK: arith.shli %{{.+}} : i64
func.func @random_integers(%key: tensor<i64>) -> tensor<5xi64> {
  %0 = "oneflow.random_integers"(%key) {shape = [5]} : (tensor<i64>) -> tensor<5xi64>
  return %0 : tensor<5xi64>
}
