// RUN: %opt --lower-to-linalg | %reparse | FileCheck %s

// CHECK-LABEL: @linalg_cross(
// CHECK: linalg.generic
// CHECK-COUNT-2: arith.remsi
// CHECK: %[[FORWARD:.+]] = arith.mulf
// CHECK: %[[BACKWARD:.+]] = arith.mulf
// CHECK: arith.subf %[[FORWARD]], %[[BACKWARD]]
func.func @linalg_cross(%a: tensor<2x3xf32>, %b: tensor<2x3xf32>) -> tensor<2x3xf32> {
  %0 = "oneflow.linalg_cross"(%a, %b) {dim = 1} : (tensor<2x3xf32>, tensor<2x3xf32>) -> tensor<2x3xf32>
  return %0 : tensor<2x3xf32>
}

// CHECK-LABEL: @inv(
// CHECK: %[[REDUCED:.+]]:2 = scf.for {{.*}} -> (tensor<1x3x6xf64>, tensor<1xi8>)
// CHECK: "parallel", "reduction"
// CHECK: arith.divf
// CHECK: scf.yield
// CHECK: %[[AUGMENTED:.+]] = util.optimization_barrier %[[REDUCED]]#0
// CHECK: cf.assert {{.*}}is singular
// CHECK: tensor.extract_slice %[[AUGMENTED]][0, 0, 3] [1, 3, 3]
func.func @inv(%a: tensor<3x3xf32>) -> tensor<3x3xf32> {
  %0 = "oneflow.inv"(%a) : (tensor<3x3xf32>) -> tensor<3x3xf32>
  return %0 : tensor<3x3xf32>
}
