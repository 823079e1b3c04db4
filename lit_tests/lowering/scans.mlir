// RUN: %opt --lower-to-linalg | %reparse | FileCheck %s

// CHECK-LABEL: @cumsum(
// CHECK: arith.constant 0.0
// CHECK: util.optimization_barrier
// CHECK: %[[SCAN:.+]]:2 = linalg.generic {{.*}}"parallel", "reduction"{{.*}} tensor<2xf32>, tensor<2x3xf32>)
// CHECK: %[[TOTAL:.+]] = arith.addf
// CHECK: linalg.yield %[[TOTAL]], %[[TOTAL]]
// CHECK: util.optimization_barrier %[[SCAN]]#1
func.func @cumsum(%a: tensor<2x3xf32>) -> tensor<2x3xf32> {
  %0 = "oneflow.cumsum"(%a) {dim = 1} : (tensor<2x3xf32>) -> tensor<2x3xf32>
  return %0 : tensor<2x3xf32>
}

// CHECK-LABEL: @cumprod(
// CHECK: arith.constant 1 : i64
// CHECK: linalg.generic {{.*}}"reduction", "parallel"
// CHECK: %[[TOTAL:.+]] = arith.muli
// CHECK: linalg.yield %[[TOTAL]], %[[TOTAL]]
func.func @cumprod(%a: tensor<2x?xi64>) -> tensor<2x?xi64> {
  %0 = "oneflow.cumprod"(%a) {dim = 0} : (tensor<2x?xi64>) -> tensor<2x?xi64>
  return %0 : tensor<2x?xi64>
}
